"""One run of a container as a process, with what it takes for its manifest to work unchanged.

kubebuilder's manifest shows all that stands in the way:

- It listens on `:8081` by an argument, and on 9443 by the program's own default. On Linux the
  process's calls are watched, and a port that is taken is moved, so no number needs to be guessed.
  Elsewhere the argument is rewritten, and 9443 works for one process at a time.
- It names the folder where its certificate is mounted. That path is rewritten.
- With `--leader-elect` it reads its namespace from the ServiceAccount's folder. On Linux it gets a
  mount namespace with that one file. A token there would make kopf call `kubernetes.default.svc`.

A network namespace for each pod would free its ports too, but would cut it off from the test's own
servers and from the rest of the network. The pod's events tell of each change, and of what fails.
"""

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.objects import Object, namespace_of
from kubeling.rules.pods import node_of
from kubeling.runtime.process import launching, options
from kubeling.runtime.process.child import Child
from kubeling.runtime.process.options import Option
from kubeling.runtime.process.outer_pod import apart_from_outer_pod, without_api_links
from kubeling.runtime.process.ports import LOOPBACK, BoundPorts, StandIns, is_listening
from kubeling.runtime.protocol import Launch
from kubeling.system.socket_calls import PortChoice, SocketCalls
from kubeling.system.tcp_ports import is_free, ports_served_by

_REFERENCE = re.compile(r"\$\((KUBECONFIG|KUBELING_\w+)\)")
_ELECTS = re.compile(r"leader[-_]?elect(ion)?(=true)?$", re.IGNORECASE)
_START_SECONDS, _POLL_SECONDS = 15, 0.02
_USUAL_CERTIFICATES = "/tmp/k8s-webhook-server/"
"""controller-runtime looks there unless told otherwise, but takes `/tmp` from the environment."""


class Notice(NamedTuple):
    """What becomes an event of the pod."""

    pod: Object
    reason: str
    message: str
    is_warning: bool = False


class Surroundings(NamedTuple):
    """What the runtime has prepared for a process."""

    root: Path
    kubeconfig: Path
    api_port: int
    working_folder: Path
    now: Callable[[], float]
    tell: Callable[[Notice], None]
    port_in_pod: PortChoice
    """Where a connection to `localhost` is to go, since a port of the pod may have been moved."""


class Process:
    """Starts the command, with the container's arguments. Raises OSError or ValueError."""

    def __init__(self, command: Sequence[str], launch: Launch, around: Surroundings) -> None:
        self.node = node_of(launch.pod)
        self.stand_ins = StandIns(launch.spec)
        self.bound = BoundPorts(self._tell_of_move)
        self._launch, self._around = launch, around
        self._rewritten: set[int] = set()
        self._heard_on: set[int] = set()
        """The stand-ins on which it has been found to listen."""
        self._calls: SocketCalls | None = None
        # On the loop's clock, since a process starts in real time whatever the cluster's is.
        self._start_deadline = asyncio.get_running_loop().time() + _START_SECONDS
        self.child = self._start(command)
        self.child.exit_code.add_done_callback(self._on_exit)

    def own_port(self, port: int | str) -> int | None:
        """Where the process is known to have one of the container's ports."""
        stand_in, number = self.stand_ins.local(port), self.stand_ins.number_of(port)
        if self._calls:
            found = self.bound.given
        elif stand_in in self._heard_on:
            return stand_in
        else:  # asked each time, since another process may take over a port that this one closes
            found = {each: each for each in ports_served_by(self.child.pid)}
            self._heard_on |= found.keys() & self.stand_ins
        is_declared = number in self.stand_ins.numbers
        candidates = (stand_in, number) if is_declared else (number, stand_in)
        return next((found[each] for each in candidates if each in found), None)

    def local_port(self, port: int | str) -> int | None:
        """Where to connect. The stand-in may be served by a stranger, as after `docker run -p`."""
        return self.own_port(port) or self.stand_ins.local(port)

    def local_ports(self) -> set[int]:
        others = self.bound.given.values() if self._calls else ports_served_by(self.child.pid)
        return {*self.stand_ins, *others}

    async def await_listener(self, port: int | str) -> bool:
        """Starting takes none of the cluster's time, so a probe waits until it can connect."""
        loop = asyncio.get_running_loop()
        while not self.child.exit_code.done() and loop.time() < self._start_deadline:
            if (local := self.local_port(port)) and await is_listening(local):
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    def _start(self, command: Sequence[str]) -> Child:
        launch, around = self._launch, self._around
        ours = self.stand_ins.variables()
        ours |= {"KUBELING_ROOT": str(around.root), "KUBECONFIG": str(around.kubeconfig)}
        is_ordinary = not launching.gains_privileges(command[0])
        wants_ports = self._wants_ports(command)
        is_watched = wants_ports and is_ordinary and launching.can_watch_socket_calls()
        arguments, variables = self._adapted(ports_too=wants_ports and not is_watched)
        words: Sequence[str] = [_filled(word, ours) for word in (*command, *arguments)]
        variables = {name: _filled(value, ours) for name, value in variables.items()}
        environment = _environment(launch, variables, around) | ours

        account_files = self._account_files(words, is_ordinary)
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as until_started:
            channel = None
            if is_watched:
                (our_end, channel), pod_ip = socket.socketpair(), launch.sandbox.ip
                until_started.enter_context(channel)
                self._calls = SocketCalls(our_end, self.bound.give, around.port_in_pod, pod_ip)
                on_failure.callback(self._calls.close)
            words = launching.launched(words, account_files, channel)
            words, final = apart_from_outer_pod(words, environment)
            inherited = [channel.fileno()] if channel else []
            child = Child(words, final, around.working_folder, around.now, inherited)
            on_failure.pop_all()
        return child

    def _wants_ports(self, command: Sequence[str]) -> bool:
        """Whether the manifest speaks of ports, and has not been adapted to Kubeling's."""
        launch = self._launch
        names = (each["name"] for each in launch.spec.get("env", ()))
        variables = (Option(name, launch.environment.get(name, "")) for name in names)
        given = [*options.options_in([*command, *launch.arguments]), *variables]
        if any("$(KUBELING_PORT" in option.value for option in given):
            return False
        return bool(self.stand_ins.numbers) or any(map(options.may_name_a_port, given))

    def _adapted(self, *, ports_too: bool) -> tuple[list[str], dict[str, str]]:
        """The container's arguments and variables, with this machine's paths and perhaps ports."""
        launch, changed = self._launch, []
        mount_paths = [mount["mountPath"] for mount in launch.mounts]

        def other_port(number: int) -> int:
            self._rewritten.add(number)
            return self.stand_ins.dedicate(number)

        def edit(option: Option) -> str:
            value = options.with_path_in_root(option, mount_paths, self._around.root)
            if ports_too and value == option.value:
                value = options.with_other_port(option, self.stand_ins.numbers, other_port)
            if value != option.value:
                changed.append(option.name or option.value)
            return value

        adapted = options.edited(launch.arguments, launch.environment, edit)
        if changed:
            self._tell(
                "Rewritten", f"was given this machine's port or path in {', '.join(changed)}"
            )
        return adapted

    def _account_files(self, words: Sequence[str], is_ordinary: bool) -> dict[str, str] | None:
        """Only a program that elects a leader gets any, since a user namespace has side effects."""
        if not any(word.startswith("-") and _ELECTS.search(word) for word in words):
            return None
        if is_ordinary and launching.can_cover_account_folder():
            return {"namespace": namespace_of(self._launch.pod)}
        message = (
            f"may elect a leader, but cannot be given {launching.SERVICE_ACCOUNT_FOLDER.as_posix()}"
            "/namespace without a mount namespace; if it needs that file, turn the election off"
        )
        self._tell("NoNamespaceFile", message, is_warning=True)
        return None

    def _on_exit(self, exit_code: asyncio.Future[int]) -> None:
        self.bound.release()
        if self._calls:
            self._calls.close()
        elif exit_code.result() and not self.child.was_stopped:
            self._warn_of_taken_ports()

    def _warn_of_taken_ports(self) -> None:
        for number in self.stand_ins.numbers:
            is_elsewhere = (
                number in self._rewritten or self.stand_ins.local(number) in self._heard_on
            )
            if not is_elsewhere and not is_free(number):
                message = (
                    f"has failed, and its port {number} is not free on this machine. Kubeling "
                    f"cannot move that port here; have it listen on $(KUBELING_PORT_{number})"
                )
                self._tell("PortInUse", message, is_warning=True)

    def _tell_of_move(self, asked: int, given: int) -> None:
        self._tell("PortMoved", f"has port {given} for {asked}, which is not free on this machine")

    def _tell(self, reason: str, what: str, *, is_warning: bool = False) -> None:
        message = f"Container {self._launch.spec['name']} {what}"
        self._around.tell(Notice(self._launch.pod, reason, message, is_warning))


def _environment(launch: Launch, variables: dict[str, str], around: Surroundings) -> dict[str, str]:
    """This process's own stands in for the image's. No link to the API bypasses the relay."""
    usual = {**os.environ, "PYTHONUNBUFFERED": "1"}
    if any(mount["mountPath"].startswith(_USUAL_CERTIFICATES) for mount in launch.mounts):
        usual |= dict.fromkeys(("TMPDIR", "TMP"), str(around.root / "tmp"))
    return {
        **without_api_links(usual | variables),
        "KUBERNETES_SERVICE_HOST": LOOPBACK,
        "KUBERNETES_SERVICE_PORT": str(around.api_port),
        "KUBERNETES_SERVICE_PORT_HTTPS": str(around.api_port),
    }


def _filled(text: str, variables: dict[str, str]) -> str:
    return _REFERENCE.sub(lambda found: variables.get(found[1], found[0]), text)
