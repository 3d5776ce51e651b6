"""Makes a start's certificates in a child process, while the parent imports everything else.

A start is mostly imports, and `cryptography` is the largest of them. The child is forked first of
all and imports it on a second core, so it is ready when the parent wants its first key. The child
ends once the cluster is ready. A cluster that signs nothing afterwards never loads the library,
which also saves about 12 MB.

Upstream: none; kubeadm makes the certificates before any component starts, in
cmd/kubeadm/app/phases/certs.
"""

import contextlib
import os
import pickle
from collections.abc import Callable
from typing import IO, Concatenate, ParamSpec, TypeVar, cast

from kubeling.pki.authority import local_issuer
from kubeling.pki.issuer import Credential, Issuer, Template, Validity

P = ParamSpec("P")
T = TypeVar("T")


class SideIssuer:
    """An `Issuer` that passes each call to its child over a pipe.

    It forks, so it must be made before any thread exists. If it has no child, because the system
    cannot fork or the child has ended, it does the work in this process.
    """

    def __init__(self) -> None:
        self._child = 0
        asking, answering = os.pipe(), os.pipe()
        self._questions, self._answers = os.fdopen(asking[1], "wb"), os.fdopen(answering[0], "rb")
        with open(asking[0], "rb") as questions, open(answering[1], "wb") as answers:
            try:
                self._child = os.fork()
            except (AttributeError, OSError):
                return
            if not self._child:
                try:
                    self.close()
                    _answer_all(questions, answers)
                finally:
                    os._exit(0)

    def new_key(self) -> bytes:
        return self._call(Issuer.new_key)

    def read_key(self, pem: bytes) -> bytes:
        return self._call(Issuer.read_key, pem)

    def read_certificate(self, pem: bytes) -> bytes:
        return self._call(Issuer.read_certificate, pem)

    def self_signed(self, key: bytes, template: Template) -> bytes:
        return self._call(Issuer.self_signed, key, template)

    def issue(self, authority: Credential, template: Template) -> Credential:
        return self._call(Issuer.issue, authority, template)

    def validity(self, certificate: bytes) -> Validity:
        return self._call(Issuer.validity, certificate)

    def close(self) -> None:
        """Ends the child, which exits when it finds its pipe closed."""
        with contextlib.suppress(OSError):
            self._questions.close()
        self._answers.close()
        if self._child:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._child, 0)
            self._child = 0

    def _call(self, method: Callable[Concatenate[Issuer, P], T], *args: P.args, **_: P.kwargs) -> T:
        if self._child:
            try:
                _send((method.__name__, args), self._questions)
                return cast(T, pickle.load(self._answers))
            except (OSError, EOFError):  # the child ends on any error, which the next line raises
                self.close()
        return cast(T, getattr(local_issuer(), method.__name__)(*args))


def _answer_all(questions: IO[bytes], answers: IO[bytes]) -> None:
    issuer = local_issuer()
    while True:
        name, args = pickle.load(questions)
        _send(getattr(issuer, name)(*args), answers)


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()
