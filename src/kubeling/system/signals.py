"""How one Kubeling asks another to stop.

On Windows no process can send a signal to one on another console, and `os.kill` ends it on the
spot. So there a process that wants signals waits for an event of each, named by its process ID, and
raises the signal in itself when that is set. All else is then as on Unix.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from subprocess import Popen

if sys.platform == "win32":
    import threading

    import win32event

    from kubeling.system.windows_calls import os_errors

    HURRY = signal.SIGBREAK
    ENDINGS = (signal.SIGTERM, signal.SIGBREAK)
    _SENDABLE = (signal.SIGINT, signal.SIGTERM, HURRY)

    @cache
    def accept() -> None:
        """From now on, `send` reaches this process."""
        names = (_event_name(os.getpid(), number) for number in _SENDABLE)
        with os_errors():
            events = [win32event.CreateEvent(None, False, False, name) for name in names]

        def relay() -> None:
            while True:
                index = win32event.WaitForMultipleObjects(events, False, win32event.INFINITE)
                signal.raise_signal(_SENDABLE[index])

        threading.Thread(target=relay, name="kubeling-signals", daemon=True).start()

    def handle(
        loop: "AbstractEventLoop", numbers: Iterable[int], handler: Callable[[int], None]
    ) -> None:
        def schedule(number: int, _: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(handler, number)

        for number in numbers:
            signal.signal(number, schedule)
        accept()

    def send(pid: int, number: int) -> None:
        try:
            with os_errors():
                right, name = win32event.EVENT_MODIFY_STATE, _event_name(pid, number)
                win32event.SetEvent(win32event.OpenEvent(right, False, name))
        except FileNotFoundError:
            raise ProcessLookupError(pid) from None

    def kill(pid: int) -> None:
        import psutil

        try:
            psutil.Process(pid).kill()
        except psutil.NoSuchProcess:
            raise ProcessLookupError(pid) from None
        except psutil.AccessDenied:
            raise PermissionError(pid) from None

    def reached_children_too(number: int) -> bool:
        """A console gives Ctrl-C and Ctrl-Break to all of its processes."""
        return number != signal.SIGTERM

    def pass_to_child(child: "Popen[bytes]", number: int) -> None:
        child.terminate()

    def _event_name(pid: int, number: int) -> str:
        """`Global` is shared by all sessions, such as the desktop's and one over SSH."""
        return f"Global\\kubeling-{pid}-signal-{int(number)}"

else:
    HURRY = signal.SIGUSR1
    """What `down --now` sends, since two SIGINTs in quick succession may arrive as one."""
    ENDINGS = (signal.SIGTERM, signal.SIGHUP)
    """Besides Ctrl-C, the usual ways in which a command is told to end."""

    @cache
    def accept() -> None:
        """From now on, `send` reaches this process. On Unix, it always does."""

    def handle(
        loop: "AbstractEventLoop", numbers: Iterable[int], handler: Callable[[int], None]
    ) -> None:
        """Has the loop call the handler with each of these signals that comes."""
        for number in numbers:
            loop.add_signal_handler(number, handler, number)

    def send(pid: int, number: int) -> None:
        """Raises ProcessLookupError or PermissionError, as `kill` does."""
        os.kill(pid, number)

    def kill(pid: int) -> None:
        os.kill(pid, signal.SIGKILL)

    def reached_children_too(number: int) -> bool:
        """A terminal sends Ctrl-C to all of the process group that is in its foreground."""
        try:
            with open("/dev/tty", "rb") as terminal:
                return number == signal.SIGINT and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        except OSError:
            return False

    def pass_to_child(child: "Popen[bytes]", number: int) -> None:
        """The child may be any program. Windows can only end it."""
        child.send_signal(number)
