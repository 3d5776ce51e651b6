"""A cluster of several machines: network namespaces on a switch that leads nowhere else.

with real_cluster(folder, joined=1, archives=[...]) as (first, second):
    first.kubectl("get", "nodes")
"""

import contextlib
import itertools

from tests.support.images import docker_archive
from tests.support.namespaces import new_namespace
from tests.support.service import Service


class Machine(Service):
    def __init__(self, state_dir, namespace, address):
        super().__init__(state_dir, *namespace.prefix)
        self.namespace, self.address = namespace, address

    def plug(self, plugged):
        """Whether its packets pass. Its link stays up, so that nobody is told of a loss."""
        self.switch.ip(f"link set {self.port} {'master switch' if plugged else 'nomaster'}")


class Lan(contextlib.ExitStack):
    """Whatever runs on its machines is taken down at the end, the last to come first."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._numbers = folder, itertools.count(1)
        self.switch = self.enter_context(new_namespace())
        self.switch.ip("link add switch type bridge", "link set switch up")

    def add_machine(self):
        number, namespace = next(self._numbers), self.enter_context(new_namespace())
        (home := self._folder / f"machine-{number}").mkdir(parents=True)
        machine = Machine(home / "state", namespace, f"192.0.2.{number}")
        machine.switch, machine.port = self.switch, f"port{number}"
        self.switch.ip(
            f"link add {machine.port} type veth peer name eth0 netns {namespace.path}",
            f"link set {machine.port} master switch up",
        )
        namespace.ip(f"address add {machine.address}/24 dev eth0", "link set eth0 up")
        self.callback(machine.kubeling, "down", "--now")
        return machine


@contextlib.contextmanager
def real_cluster(folder, joined=1, archives=()):
    """The machine of the control plane, then `worker-1` and so on. All have the image `app:1`."""
    (app := folder / "app.tar").write_bytes(docker_archive("app:1"))
    with Lan(folder) as lan:
        first, *others = machines = [lan.add_machine() for _ in range(1 + joined)]
        first.up("--runtime=containerd", f"--bind={first.address}", "--port=6443")
        token = first.token()
        for number, machine in enumerate(others, 1):
            machine.join(token, f"--name=worker-{number}")
        for machine in machines:
            machine.kubeling("images", "load", app, *archives)
        yield machines
