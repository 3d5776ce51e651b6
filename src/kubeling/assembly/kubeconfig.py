"""The administrator's kubeconfig: where the API is, and the certificates by which to reach it."""

import base64
from pathlib import Path

from kubeling.assembly.endpoint import administrator
from kubeling.assembly.private_files import write_private
from kubeling.pki.authority import Authority

USUAL_NAME = "kubeling"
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
    return _TEMPLATE.format(name=USUAL_NAME, url=url, **encoded)


def write_kubeconfig(path: Path, url: str, authority: Authority) -> None:
    """A file for this cluster alone."""
    write_private(path, administrators_kubeconfig(url, authority).encode())
