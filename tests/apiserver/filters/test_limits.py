import asyncio
import contextlib
import json
import threading

import pytest

from kubeling import Cluster
from kubeling.store.memory import MemoryStore
from tests.support import wire
from tests.support.api import Api
from tests.support.metrics import scrape
from tests.support.objects import config_map
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
WHOLE = json.dumps(config_map("bad")).encode()
BOMB = "metadata: {name: bad}\na0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(30)
)
BAD_BODIES = {
    "cut short": (WHOLE[:-3], "application/json", 400),
    "empty": (b"", "application/json", 400),
    "a list": (b"[]", "application/json", 400),
    "too large": (WHOLE + b" " * (3 << 20), "application/json", 413),
    "too deep": (
        WHOLE[:-1] + b',"a":' + b"[" * 99999 + b"]" * 99999 + b"}",
        "application/json",
        400,
    ),
    "too deep in YAML": (b"a: " + b"[" * 99999, "application/yaml", 400),
    "too long in YAML": (b"a: [" + b"1," * 999_999, "application/yaml", 400),
    "an alias bomb": (BOMB.encode(), "application/yaml", 400),
    "no protobuf": (b"k8s\0\x12\xff", "application/vnd.kubernetes.protobuf", 400),
    "of the wrong type": (WHOLE, "text/plain", 415),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_bad_body_gets_a_status_and_stores_nothing(api, core, case):
    body, media, code = BAD_BODIES[case]
    reply = api.post(f"{core}/configmaps", body, headers={"Content-Type": media})
    assert (reply.code, reply.body["kind"]) == (code, "Status")
    assert api.get(f"{core}/configmaps/bad").code == 404


def test_idle_connections_and_slow_readers_hold_up_nobody(api, core):
    maps = f"{core}/configmaps"
    with contextlib.ExitStack() as stack:
        _idle, halting, deaf = (stack.enter_context(wire.connect(api)) for _ in range(3))
        halting.sendall(wire.head("POST", maps, Content_Length=99) + b"{")
        deaf.sendall(wire.head("GET", f"{maps}?watch=1"))
        for count in range(12):
            api.post(maps, config_map(f"m{count}", {"k": "v" * 900_000})).ok()
        assert api.get(f"{maps}/m11").code == 200


@pytest.fixture
def stuck(monkeypatch):
    """A server on which an object named `stuck…` waits for the gate."""
    gate, commit = threading.Event(), MemoryStore.commit

    async def held(store, write):
        if write.key[1].startswith("stuck"):
            await asyncio.to_thread(gate.wait)
        return await commit(store, write)

    monkeypatch.setattr(MemoryStore, "commit", held)
    with Cluster(nodes=0, clock="virtual") as cluster:
        yield Api(cluster.kubeconfig), gate
        gate.set()


def test_a_request_times_out_but_its_write_is_not_torn(stuck):
    api, gate = stuck
    reply = api.post(MAPS, config_map("stuck"), timeout="10ms")
    assert (reply.code, reply.body["reason"]) == (504, "Timeout")
    assert scrape(api).total("apiserver_request_terminations_total", code="504") == 1
    gate.set()
    eventually(lambda: api.get(f"{MAPS}/stuck").code == 200)
