"""Writes the administrator's kubeconfig. Other clusters' entries in the same file are kept."""

import base64
import errno
from pathlib import Path

from kubeling.cluster.endpoint import administrator
from kubeling.cluster.private_files import write_private
from kubeling.model.setup_error import SetupError
from kubeling.pki.authority import Authority

_NAME = "kubeling"
_TEMPLATE = """\
apiVersion: v1
kind: Config
current-context: {name}
clusters:
- name: {name}
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: {name}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
contexts:
- name: {name}
  context:
    cluster: {name}
    user: {name}
"""


def administrators_kubeconfig(url: str, authority: Authority) -> str:
    admin = administrator(authority)
    pems = {
        "authority": authority.credential.certificate,
        "certificate": admin.certificate,
        "key": admin.key,
    }
    encoded = {name: base64.b64encode(pem).decode() for name, pem in pems.items()}
    return _TEMPLATE.format(name=_NAME, url=url, **encoded)


def write_kubeconfig(path: Path, url: str, authority: Authority) -> None:
    text = administrators_kubeconfig(url, authority)
    try:
        if path.exists() and (before := path.read_bytes()).strip():
            text = _merged(path, before, text)
        write_private(path, text.encode())
    except OSError as error:
        fix = "make room" if error.errno == errno.ENOSPC else "choose another --kubeconfig"
        raise SetupError(f"cannot write {path} ({error.strerror}); {fix}") from None


def _merged(path: Path, before: bytes, text: str) -> str:
    from kubeling.model.encoding.yaml_text import parse_yaml, write_yaml

    ours = next(parse_yaml(text))[0]
    try:
        (theirs,) = (document for document, _ in parse_yaml(before))
        if "clusters" not in theirs and theirs.get("kind") != "Config":
            raise ValueError
        for section in ("clusters", "users", "contexts"):
            ours[section][:0] = [e for e in theirs.get(section) or () if e["name"] != _NAME]
    except (ValueError, TypeError, KeyError, AttributeError):
        why = "is not a kubeconfig and was left as it is; choose another --kubeconfig"
        raise SetupError(f"{path} {why}") from None
    return write_yaml(theirs | ours)
