"""Network namespaces that a test has made, and sockets in them. No packet leaves for elsewhere."""

import contextlib
import ctypes
import json
import selectors
import socket
import subprocess
import threading
from functools import partial
from pathlib import Path

from kubeling.runtime.containerd.layout import Layout
from tests.support.api import Api
from tests.support.programs import program, run
from tests.support.service import Service

REFUSED, RESET, DROPPED = "refused", "reset", "dropped"

_LIBC = ctypes.CDLL(None, use_errno=True)
_KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


class Namespace:
    def __init__(self, path):
        self.path = path
        self.prefix = (program("nsenter"), f"--net={path}")

    @contextlib.contextmanager
    def entered(self):
        """By this thread alone. A socket stays in the namespace in which it was made."""
        with open("/proc/thread-self/ns/net") as home, open(self.path) as there:
            _enter(there)
            try:
                yield
            finally:
                _enter(home)

    def run(self, *command, **options):
        return run(*self.prefix, *command, **options).stdout

    def ip(self, *commands):
        self.run("ip", "-batch", "-", stdin="\n".join(commands))

    def connect(self, other, name, our_address, their_address):
        """Through a link that has one name on both sides."""
        self.ip(f"link add {name} type veth peer name {name} netns {other.path}")
        for side, address in ((self, our_address), (other, their_address)):
            side.ip(f"address add {address} dev {name}", f"link set {name} up")

    def socket(self, protocol="tcp"):
        with self.entered():
            return socket.socket(type=_KINDS[protocol])

    def ask(self, address, port, protocol="tcp", patience=0.4, source=("", 0)):
        """What an `Echoes` server says, or else what became of the question."""
        with self.socket(protocol) as link:
            link.settimeout(patience)
            link.bind(source)
            try:
                link.connect((address, port))
                if protocol == "udp":
                    link.send(b"?")
                return link.recv(100).decode()
            except ConnectionRefusedError:
                return REFUSED
            except ConnectionResetError:
                return RESET
            except (TimeoutError, PermissionError):
                return DROPPED

    def reaches(self, *arguments, **options):
        """The name of the server that answers."""
        return self.ask(*arguments, **options).split()[0]


def _enter(file):
    if _LIBC.setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), f"cannot enter {file.name}")


@contextlib.contextmanager
def new_namespace():
    holder = [program("unshare"), "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        yield (namespace := Namespace(f"/proc/{process.pid}/ns/net"))
        # A closed socket that still resends its FIN keeps the namespace, and so its links.
        for link in json.loads(namespace.run("ip", "-json", "link", "show", "type", "veth")):
            namespace.run("ip", "link", "delete", link["ifname"], check=False)


def namespace_with(state_dir, address):
    """That of the pod with this address. A rootless node's is seen only by its processes."""
    seen_by = Service(state_dir).pid if state_dir.stat().st_uid else "self"
    run_folder = Path(f"/proc/{seen_by}/root{Layout(state_dir).run}")
    for path in run_folder.glob("state/*/netns/cni-*"):
        with contextlib.suppress(OSError), Namespace(path).socket() as probe:
            probe.bind((address, 0))
            return Namespace(path)
    raise AssertionError(f"no pod has {address}")


class ApiInside(Api):
    def __init__(self, namespace, kubeconfig, **options):
        super().__init__(kubeconfig, **options)
        self._namespace = namespace

    def _open(self, *arguments, **options):
        with self._namespace.entered():
            return super()._open(*arguments, **options)


class Echoes(contextlib.ExitStack):
    """Servers that answer with their name and the client's address, over TCP and UDP."""

    def __init__(self):
        super().__init__()
        self._selector = self.enter_context(selectors.DefaultSelector())
        waker, woken = socket.socketpair()
        self._selector.register(woken, selectors.EVENT_READ)
        thread = threading.Thread(target=self._answer)
        thread.start()
        self.callback(self._close_all)
        self.callback(thread.join)
        self.callback(waker.close)

    def serve(self, namespace, name, port):
        for protocol, answer in (("tcp", _answer_stream), ("udp", _answer_datagram)):
            server = namespace.socket(protocol)
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "tcp")
            server.bind(("", port))
            if protocol == "tcp":
                server.listen()
            self._selector.register(server, selectors.EVENT_READ, partial(answer, server, name))

    def _answer(self):
        while True:
            for key, _ in self._selector.select():
                if key.data is None:
                    return
                with contextlib.suppress(OSError):
                    key.data()

    def _close_all(self):
        for key in self._selector.get_map().values():
            key.fileobj.close()


def _answer_stream(server, name):
    link, client = server.accept()
    with link:
        link.send(f"{name} {client[0]}".encode())


def _answer_datagram(server, name):
    _, client = server.recvfrom(100)
    server.sendto(f"{name} {client[0]}".encode(), client)
