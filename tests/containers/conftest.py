"""Each container test has a network namespace with no way out, and must leave nothing behind."""

import contextlib
import json
import os
import subprocess
from functools import partial
from pathlib import Path

import psutil
import pytest

from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout
from tests.support.images import docker_archive
from tests.support.programs import program, run
from tests.support.service import Service
from tests.support.waiting import eventually


@contextlib.contextmanager
def isolated_service(state_dir):
    assert os.geteuid() == 0, "container tests need root; leave them out with -m 'not containers'"
    holder = [program("unshare"), "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        service = Service(state_dir, program("nsenter"), f"--net=/proc/{process.pid}/ns/net")
        try:
            yield service
        finally:
            service.kubeling("down", "--now")
        eventually(partial(_check_nothing_is_left, service), seconds=10)


def _check_nothing_is_left(service):
    assert leftovers(service) == []
    return True


def leftovers(service):
    links = json.loads(run(*service.prefix, "ip", "-json", "link").stdout)
    return [
        *leftovers_outside_network(service),
        *(link["ifname"] for link in links if link["ifname"] != "lo"),
        *run(*service.prefix, program("nft"), "list", "ruleset").stdout.splitlines(),
    ]


def leftovers_outside_network(service):
    layout = Layout(service.state_dir)
    ours = (str(service.state_dir), str(layout.run))
    tops = (Path(top).parts[0] for top in layout.cgroups)
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    texts = [*commands, *Path("/proc/mounts").read_text().splitlines()]
    return [
        *(text for text in texts if any(name in text for name in ours)),
        *(p for top in tops for glob in (top, f"*/{top}") for p in CGROUPS.glob(glob)),
        *filter(Path.exists, [layout.run]),
    ]


def start_with_image(service, *flags):
    archive = service.state_dir.with_name("app.tar")
    archive.write_bytes(docker_archive("app:1"))
    service.up("--runtime=containerd", *flags)
    service.kubeling("images", "load", archive)


@pytest.fixture
def own_node(tmp_path):
    """For a test that stops or restarts the cluster. It has the image `app:1`."""
    with isolated_service(tmp_path / "state") as service:
        start_with_image(service)
        yield service


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with isolated_service(tmp_path_factory.mktemp("node") / "state") as service:
        start_with_image(service)
        yield service
