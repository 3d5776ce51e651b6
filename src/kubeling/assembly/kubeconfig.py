"""The administrator's kubeconfig: where the API is, and the certificates by which to reach it.

It is filled in as text, so that a start need not import a YAML library.

Upstream: `admin.conf`, written by cmd/kubeadm/app/phases/kubeconfig.
"""

from base64 import b64encode
from pathlib import Path

from kubeling.assembly.endpoint import administrator
from kubeling.assembly.private_files import write_private
from kubeling.pki.authority import Authority

USUAL_NAME = "kubeling"


def administrators_kubeconfig(url: str, authority: Authority) -> str:
    admin = administrator(authority)
    return f"""\
apiVersion: v1
kind: Config
current-context: {USUAL_NAME}
clusters:
- name: {USUAL_NAME}
  cluster:
    server: {url}
    certificate-authority-data: {b64encode(authority.credential.certificate).decode()}
users:
- name: {USUAL_NAME}
  user:
    client-certificate-data: {b64encode(admin.certificate).decode()}
    client-key-data: {b64encode(admin.key).decode()}
contexts:
- name: {USUAL_NAME}
  context:
    cluster: {USUAL_NAME}
    user: {USUAL_NAME}
"""


def write_kubeconfig(path: Path, url: str, authority: Authority) -> None:
    """Replaces the file with one for this cluster alone."""
    write_private(path, administrators_kubeconfig(url, authority).encode())


def add_namespace(path: Path, namespace: str) -> None:
    """Continues the context, with which an administrator's kubeconfig ends.

    Even `default` is worth saying: kubectl in a pod, as in CI, would else take that pod's.
    """
    with path.open("a") as file:
        file.write(f"    namespace: {namespace}\n")
