"""A `Mint` in a child process, which imports `cryptography` while its parent imports the rest."""

import contextlib
import os
import pickle
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from kubeling.pki.authority import local_issuer


class SideIssuer:
    """It forks, so it must be made before any thread. Without its child it does the work itself."""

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

    def __getattr__(self, work: str) -> Callable[..., Any]:
        """Each method of `Mint`."""
        return partial(self._do, work)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._questions.close()
        self._answers.close()
        if self._child:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._child, 0)
            self._child = 0

    def _do(self, work: str, *arguments: object) -> Any:
        if self._child:
            try:
                _send((work, arguments), self._questions)
                return pickle.load(self._answers)
            except (OSError, EOFError):  # it ends on any error, which will now be raised here
                self.close()
        return getattr(local_issuer(), work)(*arguments)


def _answer_all(questions: IO[bytes], answers: IO[bytes]) -> None:
    issuer = local_issuer()
    while True:
        work, arguments = pickle.load(questions)
        _send(getattr(issuer, work)(*arguments), answers)


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()
