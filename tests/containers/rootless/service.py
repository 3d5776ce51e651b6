"""`kubeling` as an ordinary user runs it, who must leave no process behind."""

import contextlib
import os

import psutil

from tests.containers.conftest import leftovers
from tests.support.accounts import ANN, SUBORDINATES, machine_with_ann
from tests.support.service import Service
from tests.support.waiting import eventually

AS_1234 = {"runAsUser": 1234, "runAsGroup": 1234, "fsGroup": 1234}


@contextlib.contextmanager
def rootless_service(state_dir):
    """As an ordinary user, who is given the folder that the state directory lies in."""
    os.chown(state_dir.parent, ANN, ANN)
    with machine_with_ann(state_dir.parent) as machine:
        machine.allow_rootless()
        service = Service(state_dir, *machine.as_ann)
        try:
            yield service
        finally:
            service.kubeling("down", "--now")
        eventually(lambda: leftovers(Service(state_dir, *machine.enter)) == [], seconds=10)
        eventually(lambda: processes_of_ann() == [], seconds=10)


def processes_of_ann():
    """With those of her pods."""
    found = []
    for process in psutil.process_iter(["uids", "cmdline", "status"]):
        uid, is_dead = process.info["uids"].real, process.info["status"] == psutil.STATUS_ZOMBIE
        if not is_dead and (uid == ANN or uid in SUBORDINATES):
            found.append(process.info["cmdline"])
    return found


def holder():
    """rootlesskit's own process, on the machine's side."""
    processes = psutil.process_iter(["name", "uids"])
    (found,) = (
        p for p in processes if (p.info["name"], p.info["uids"].real) == ("rootlesskit", ANN)
    )
    return found
