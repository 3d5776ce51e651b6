"""One cluster's entry in a kubeconfig that may hold others too, such as `~/.kube/config`.

An entry is a cluster, a user and a context of one name. The first Kubeling in a file is `kubeling`,
and the next `kubeling-2`. So a name does not tell whose an entry is: an extension of the cluster
does, which names the state directory. kubectl keeps extensions when it rewrites the file.
"""

import base64
import contextlib
from itertools import count
from pathlib import Path
from typing import NamedTuple

from kubeling.assembly.kubeconfig import USUAL_NAME
from kubeling.machinery.encoding.yaml_text import parse_yaml
from kubeling.machinery.objects import EMPTY, Object, updated
from kubeling.pki.authority import Authority

_PARTS = ("cluster", "user", "context")
_EXTENSION = "kubeling.io/cluster"


class Owner(NamedTuple):
    """The cluster whose entry is sought."""

    state_dir: Path
    authority: Authority | None
    """None if its keys are lost."""
    made_the_file: bool
    """There its entry has no extension, since that file is the one that people copy elsewhere."""


def parse_kubeconfig(text: bytes) -> Object:
    """An empty file counts as a kubeconfig. Raises ValueError for text that is not one."""
    match [document for document, _ in parse_yaml(text) if document is not None]:
        case []:
            return {"apiVersion": "v1", "kind": "Config"}
        case [dict() as config] if "clusters" in config or config.get("kind") == "Config":
            if all(_is_named_list(config.get(f"{part}s") or [], part) for part in _PARTS):
                return config
    raise ValueError("it is not a kubeconfig")


def has_entries(config: Object) -> bool:
    return any(_named(config, part) for part in _PARTS)


def name_in(config: Object, owner: Owner) -> str | None:
    """The name of the owner's entry, if the kubeconfig has one."""
    clusters = _named(config, "cluster")
    return next((name for name, each in clusters.items() if _belongs(name, each, owner)), None)


def current_state_dir(config: Object) -> str | None:
    """That of the current context's cluster, if its entry names one."""
    context = _named(config, "context").get(config.get("current-context", ""), EMPTY)
    return _note(_named(config, "cluster").get(context.get("cluster", ""), EMPTY)).get("stateDir")


def with_entry(config: Object, alone: Object, owner: Owner, *, select: bool) -> Object:
    """Adds or updates the owner's entry, taking it from `alone`, a kubeconfig that has no other.

    What the user has added to the entry, such as a namespace, stays.
    """
    name, current = name_in(config, owner) or _free_name(config), config.get("current-context")
    bodies = {part: _named(alone, part)[USUAL_NAME] for part in _PARTS}
    bodies["context"] = {"cluster": name, "user": name}
    if not owner.made_the_file or name != USUAL_NAME:
        cluster = _named(config, "cluster").get(name, EMPTY)
        previous = current if select and current != name else _note(cluster).get("previousContext")
        note = updated({"stateDir": str(owner.state_dir)}, previousContext=previous or None)
        others = [each for each in cluster.get("extensions") or () if each["name"] != _EXTENSION]
        bodies["cluster"] |= {"extensions": [*others, {"name": _EXTENSION, "extension": note}]}
    for part, body in bodies.items():
        entries = {each["name"]: each for each in config.get(f"{part}s") or ()}
        entries[name] = {"name": name, part: _named(config, part).get(name, EMPTY) | body}
        config = config | {f"{part}s": list(entries.values())}
    return config | {"current-context": name} if select else config


def without_entry(config: Object, name: str) -> Object:
    """Removes an entry. If it was the current context, the one from before it is so again.

    A context that the user has renamed or copied goes too, or it would come to mean the next
    cluster that takes the name.
    """
    previous = _note(_named(config, "cluster")[name]).get("previousContext")
    contexts = {name} | {
        other
        for other, context in _named(config, "context").items()
        if context.get("cluster") == context.get("user") == name
    }
    for section, gone in (("clusters", {name}), ("users", {name}), ("contexts", contexts)):
        config = config | {section: [e for e in config.get(section) or () if e["name"] not in gone]}
    if config.get("current-context") not in contexts:
        return config
    return config | {"current-context": previous if previous in _named(config, "context") else ""}


def says_the_same(text: bytes, config: Object) -> bool:
    """Whether the text means this kubeconfig. An empty field counts as one that is left out."""
    try:
        other = parse_kubeconfig(text)
    except ValueError:
        return False
    return all((config.get(key) or None) == (other.get(key) or None) for key in {*config, *other})


def _belongs(name: str, cluster: Object, owner: Owner) -> bool:
    if (state_dir := _note(cluster).get("stateDir")) is None:  # an entry without the extension
        return name == USUAL_NAME and (owner.made_the_file or _trusts(cluster, owner.authority))
    if state_dir == str(owner.state_dir):
        return True
    has_moved = not Path(state_dir).exists()  # or else the keys are shared, as after a restore
    return has_moved and _trusts(cluster, owner.authority)


def _trusts(cluster: Object, authority: Authority | None) -> bool:
    """By the key, since the authority's certificate may have been renewed."""
    from kubeling.pki.certificates import fingerprint_of

    with contextlib.suppress(KeyError, TypeError, ValueError):
        certificate = base64.b64decode(cluster["certificate-authority-data"])
        return authority is not None and fingerprint_of(certificate) == authority.fingerprint
    return False


def _note(cluster: Object) -> Object:
    return _named(cluster, "extension").get(_EXTENSION, EMPTY)


def _free_name(config: Object) -> str:
    taken = {name for part in _PARTS for name in _named(config, part)}
    names = (USUAL_NAME if number == 1 else f"{USUAL_NAME}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _named(holder: Object, part: str) -> dict[str, Object]:
    return {each["name"]: each.get(part) or EMPTY for each in holder.get(f"{part}s") or ()}


def _is_named_list(entries: object, part: str) -> bool:
    return isinstance(entries, list) and all(
        isinstance(each, dict) and "name" in each and isinstance(each.get(part) or {}, dict)
        for each in entries
    )
