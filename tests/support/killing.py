"""Runs a command, and kills it just before its nth change to a file."""

import multiprocessing
import os
import signal
import sys
from itertools import count

from kubeling.cli.main import main

_CHANGES = {
    *("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.symlink"),
    *("os.chown", "os.chmod", "os.truncate", "sqlite3.connect"),
}


def is_killed_at(step, *arguments):
    """False if the command has ended, successfully, before that step."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "kubeling.daemon.backups.restoring", "grpc"])
    process = context.Process(target=_run, args=(step, [*map(str, arguments)]))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run(step, arguments):
    steps = count()

    def before(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.dont_write_bytecode = True
    sys.addaudithook(before)
    main(arguments)
