"""Checks a text against a named format, as in `format.dns1123Label().validate(text)`.

Upstream: `Format`, in staging/src/k8s.io/apiserver/pkg/cel/library/format.go.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kubeling.cel.library.declaring import declare, opaque, scan, succeeds
from kubeling.cel.library.strings import search_cost
from kubeling.cel.moments import parse_timestamp
from kubeling.cel.values import NONE, Optional
from kubeling.machinery import names
from kubeling.machinery.urls import parse_request_url

_UUID = "(?i)[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}"
_BASE_64 = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"


@dataclass(frozen=True, slots=True)
class Format:
    rule: names.Rule


def _test(passes: Callable[[str], object], complaint: str) -> names.Rule:
    return lambda text: [] if passes(text) else [complaint]


def _uri(text: str) -> Sequence[str]:
    try:
        parse_request_url(text)
    except ValueError as error:
        return [str(error)]
    return []


def _validate(form: Format, text: str) -> Optional:
    complaints = list(form.rule(text))
    return Optional(True, complaints) if complaints else NONE


_is_timestamp = succeeds(parse_timestamp)
_RULES: dict[str, names.Rule] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
}
_RULES |= {f"{name}Prefix": names.as_prefix(rule) for name, rule in _RULES.items()}
_RULES |= {
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
    "uri": _uri,
    "uuid": _test(lambda text: re.fullmatch(_UUID, text), "does not match the UUID format"),
    "byte": _test(lambda text: re.fullmatch(_BASE_64, text), "invalid base64"),
    "date": _test(lambda text: _is_timestamp(f"{text}T00:00:00Z"), "invalid date"),
    "datetime": _test(lambda text: _is_timestamp(text.upper()), "invalid datetime"),
}

opaque("Format", "kubernetes.NamedFormat", Format)
for _name, _rule in _RULES.items():
    declare(f"format.{_name}() Format", lambda rule=_rule: Format(rule))
declare(
    "format.named(string) optional<Format>",
    lambda name: Optional(True, Format(_RULES[name])) if name in _RULES else NONE,
)
declare(
    "Format.validate(string) optional<list<string>>",
    _validate,
    cost=lambda _, text: search_cost(text, 60),
    estimate=lambda _, text: (scan(text.size) * 32, None),
)
