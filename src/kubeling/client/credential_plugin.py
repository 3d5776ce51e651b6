"""Gets a user's credentials from a program, such as `aws eks get-token`.

A cloud's tokens last for minutes, so its kubeconfig holds none. It names a program, which prints an
ExecCredential: a token or a client certificate, and when that expires. The program is slow, so its
answer is kept until then, or until the server refuses it.

Upstream: `Authenticator`, in staging/src/k8s.io/client-go/plugin/pkg/client/auth/exec.
Differs: the program never gets the terminal, so it cannot ask for a password.
"""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError
from kubeling.system.programs import located

_PATIENCE_SECONDS = 120  # it may wait for a login in a browser
_TIME_UNDER_WAY = timedelta(seconds=10)
"""A credential that is this close to its end might expire before the server sees it."""


class Credential(Struct, rename="camel", frozen=True):
    """The `status` of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, Meta(tz=True)] | None = None

    @property
    def has_expired(self) -> bool:
        end = self.expiration_timestamp
        return end is not None and end <= datetime.now(UTC) + _TIME_UNDER_WAY


class _ExecCredential(Struct):
    status: Credential


class _Variable(Struct):
    name: str
    value: str = ""


class CredentialPlugin(Struct, rename="camel"):
    """The `exec` of a kubeconfig's user."""

    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""

    def run(self, cluster: Object) -> Credential:
        """Raises SetupError. `cluster` is what the program is told, if it asks to be."""
        if self.interactive_mode == "Always":
            raise self._failed("needs a terminal, which it cannot have; use a token instead")
        try:
            credential = msgspec.json.decode(self._output(cluster), type=_ExecCredential).status
        except ValueError as error:
            raise self._failed(f"printed no ExecCredential ({error})") from None
        has_certificate = credential.client_certificate_data and credential.client_key_data
        if not (credential.token or has_certificate):
            raise self._failed("gave neither a token nor a certificate with its key")
        return credential

    def _output(self, cluster: Object) -> bytes:
        spec: Object = {"interactive": False}
        if self.provide_cluster_info:
            spec |= {"cluster": cluster}
        question = {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec}
        environment = os.environ | {each.name: each.value for each in self.env}
        environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(question).decode()
        try:
            ended = subprocess.run(
                located([self.command, *self.args], environment, Path.cwd()),
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
            )
        except OSError as error:
            raise self._failed(f"cannot be run ({error.strerror})", self.install_hint) from None
        except subprocess.TimeoutExpired as error:
            said = (error.stderr or b"").decode(errors="replace")
            raise self._failed(f"gave no answer in {_PATIENCE_SECONDS} seconds", said) from None
        if ended.returncode:
            said = ended.stderr.decode(errors="replace")
            raise self._failed(f"exited with {ended.returncode}", said)
        return ended.stdout

    def _failed(self, what: str, details: str = "") -> SetupError:
        told = f": {details.strip()}" if details.strip() else ""
        return SetupError(f"the credential plugin {self.command} {what}{told}")
