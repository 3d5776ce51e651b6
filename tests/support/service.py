"""`kubeling up` as a user runs it."""

import json
import sys

import psutil

from kubeling.system import signals
from tests.support.programs import KUBELING, kubectl_for, run
from tests.support.waiting import eventually


class Service:
    """`prefix` is a command under which everything runs, such as one that enters a namespace."""

    def __init__(self, state_dir, *prefix):
        self.state_dir, self.prefix = state_dir, prefix
        self.kubeconfig, self.command = state_dir / "kubeconfig", (KUBELING,)

    def kubeling(self, *arguments, **options):
        return run(
            *self.prefix, *self.command, *arguments, "--state-dir", self.state_dir, **options
        )

    def alter(self, code):
        """From now on, runs this Python before each command."""
        self.command = sys.executable, "-c", f"{code}\nfrom kubeling.cli.main import main\nmain()"

    def up(self, *flags, **options):
        return self.kubeling("up", "--detach", "--port=0", *flags, **options)

    def token(self, *flags):
        return self.kubeling("token", *flags).stdout.strip()

    def join(self, *arguments, **options):
        return self.kubeling("join", "--detach", *arguments, **options)

    def kubectl(self, *arguments, **options):
        cache = self.state_dir.with_name("kubectl-cache")
        return kubectl_for(self.kubeconfig, *self.prefix, cache=cache)(*arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json").stdout)

    def apply(self, obj):
        self.kubectl("apply", "--filename=-", stdin=json.dumps(obj))

    @property
    def pid(self):
        return json.loads((self.state_dir / "lock").read_text())["pid"]

    def signal(self, number):
        signals.send(self.pid, number)

    def end(self, number=None):
        """Without a signal, it is killed."""
        pid = self.pid
        if number is None:
            signals.kill(pid)
        else:
            signals.send(pid, number)
        eventually(lambda: not is_alive(pid))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def plant(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def files_below(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
