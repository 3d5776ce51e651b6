"""A real etcd, of one member or several."""

import contextlib
import signal
import subprocess

from tests.support.programs import program, run
from tests.support.reference import free_ports
from tests.support.waiting import eventually


class Member:
    """`prefix` is a command under which it runs, such as one that enters a namespace."""

    def __init__(self, folder, name="default", host="127.0.0.1", prefix=(), scheme="http", **flags):
        clients, peers = free_ports(2)
        self.name, self.prefix, self.folder = name, prefix, folder
        self.url, self.peer_url = f"{scheme}://{host}:{clients}", f"http://{host}:{peers}"
        self.flags = {
            "name": name,
            "data-dir": folder / name,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "initial-cluster": f"{name}={self.peer_url}",
            "heartbeat-interval": 10,
            "election-timeout": 50,
        } | {name.replace("_", "-"): value for name, value in flags.items()}
        self.process = None

    def start(self):
        command = [*self.prefix, program("etcd"), *(f"--{k}={v}" for k, v in self.flags.items())]
        with (self.folder / f"{self.name}.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def etcdctl(self, *arguments, **options):
        command = (*self.prefix, program("etcdctl"), f"--endpoints={self.url}")
        return run(*command, *arguments, **options)

    def wait(self):
        eventually(lambda: self.etcdctl("get", "health", check=False).returncode == 0)


@contextlib.contextmanager
def running(*members):
    if members[1:]:
        everybody = ",".join(f"{each.name}={each.peer_url}" for each in members)
        for each in members:
            each.flags |= {"initial-cluster": everybody}
            each.flags |= {"heartbeat-interval": 100, "election-timeout": 1000}
    with contextlib.ExitStack() as stack:
        for each in members:
            each.start()
            stack.callback(each.kill)
        yield members
