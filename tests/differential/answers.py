"""What is compared of two answers, once all that is random or read off a clock is blanked out."""

import json
import re
from datetime import UTC, datetime, timedelta

_DAYS = "|".join(f"{datetime.now(UTC) + timedelta(days=n):%F}" for n in (-1, 0, 1))
_VOLATILE = {
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "UID",
    rf"({_DAYS})T[0-9:.]+Z": "NOW",
    r'"resourceVersion": "\d+"': '"resourceVersion": "N"',
    r"kube-api-access-\w{5}": "kube-api-access",
    r"\b10\.96\.\d+\.\d+": "CLUSTER-IP",
    r'(?<=[nN]odePort": )3[0-2]\d{3}\b': "30000",
    r"(?<=X509SHA256=)\w+": "",
}


def _steady(value):
    text = json.dumps(value, sort_keys=True)
    for pattern, blank in _VOLATILE.items():
        text = re.sub(pattern, blank, text)
    return json.loads(text)


def _writer(entry):
    return [entry.get(name, "") for name in ("manager", "subresource", "operation", "apiVersion")]


def essence(reply, sent, wording=False):
    """The whole object if it was accepted; else the code, the reason and the fields at fault."""
    body = reply.body
    if reply.code >= 300:
        found = {"reason": body.get("reason"), "fields": sorted(map(str, reply.fields))}
        if wording and reply.code != 400:
            causes = body.get("details", {}).get("causes", [body])
            found["messages"] = sorted({cause.get("message", "") for cause in causes})
    else:
        meta = body.get("metadata", {})
        if "generateName" in meta and not sent.get("metadata", {}).get("name"):
            meta["name"] = "generated"
        # Entries are in order of time, and the two servers' seconds do not begin together.
        meta.get("managedFields", []).sort(key=_writer)
        found = {"object": body}
    return _steady(
        {"code": reply.code, **found} | ({"warnings": sorted(reply.warnings)} if wording else {})
    )


def differences(ours, theirs, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        if ours.get("code") != theirs.get("code"):
            ours, theirs = (
                {k: v for k, v in side.items() if k != "object"} for side in (ours, theirs)
            )
            yield f"ours {ours}, real {theirs}"
            return
        for key in sorted(ours.keys() | theirs.keys()):
            pair = (side.get(key, "(absent)") for side in (ours, theirs))
            yield from differences(*pair, f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif json.dumps(ours) != json.dumps(theirs):
        yield f"{path}: ours {json.dumps(ours)}, real {json.dumps(theirs)}"
