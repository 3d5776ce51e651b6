import asyncio
import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
import urllib3

from kubeling.store.sqlite import SqliteStore
from tests.store.things import deletion, write
from tests.support.api import Api
from tests.support.objects import config_map
from tests.support.programs import program
from tests.support.service import Service
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"


def write_until_cut_off(kubeconfig, prefix, acknowledged):
    api = Api(kubeconfig)
    with contextlib.suppress(urllib3.exceptions.HTTPError):
        for number in count():
            meta = api.post(MAPS, config_map(f"{prefix}-{number}")).ok()["metadata"]
            acknowledged[meta["name"]] = meta["resourceVersion"]


def test_every_acknowledged_write_survives_kill_9(service):
    acknowledged = {}
    for round_ in range(1, 4):
        service.up("--runtime=simulated")
        with ThreadPoolExecutor() as pool:
            writers = [
                pool.submit(write_until_cut_off, service.kubeconfig, f"r{round_}w{n}", acknowledged)
                for n in range(4)
            ]
            try:
                eventually(lambda goal=300 * round_: len(acknowledged) > goal)
            finally:
                service.end()
        for writer in writers:
            writer.result()
    service.up()
    stored = [item["metadata"] for item in Api(service.kubeconfig).items(MAPS)]
    assert acknowledged.items() <= {m["name"]: m["resourceVersion"] for m in stored}.items()
    assert len({meta["resourceVersion"] for meta in stored}) == len(stored)


def test_the_revision_of_a_deletion_is_not_used_again(service):
    service.up("--runtime=simulated", "--nodes=0")
    api = Api(service.kubeconfig)
    api.post(MAPS, config_map("a")).ok()
    api.delete(f"{MAPS}/a").ok()
    last = int(api.get(MAPS).ok()["metadata"]["resourceVersion"])
    service.end()
    service.up()
    created = Api(service.kubeconfig).post(MAPS, config_map("b")).ok()
    assert int(created["metadata"]["resourceVersion"]) > last


@pytest.mark.containers
def test_a_full_disk_refuses_writes_loses_nothing_and_recovers(tmp_path):
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo && exec cat'
    command = [program("unshare"), "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        service = Service(tmp_path, program("nsenter"), f"--mount=/proc/{holder.pid}/ns/mnt")
        disk = Path(f"/proc/{holder.pid}/root{tmp_path}")
        try:
            service.up("--runtime=simulated")
            api, stored = Api(disk / "kubeconfig"), []
            (disk / "ballast").write_bytes(bytes(5_000_000))
            while (
                reply := api.post(MAPS, config_map(f"n{len(stored)}", a="x" * 10**5))
            ).code < 300:
                stored.append(reply.body)
            assert (reply.code, "disk is full" in reply.body["message"]) == (500, True)
            assert api.get(f"{MAPS}/n0").ok() == stored[0]
            (disk / "ballast").unlink()
            stored.append(api.post(MAPS, config_map("with-room")).ok())
            assert api.get("/readyz").code == 200
            service.kubeling("down")
            service.up()
            api = Api(disk / "kubeconfig")
            assert [api.get(f"{MAPS}/{each['metadata']['name']}").ok() for each in stored] == stored
        finally:
            service.kubeling("down")


def test_the_file_stops_growing_under_churn(tmp_path, call):
    store = SqliteStore(tmp_path / "state.db")

    async def churn(round_):
        names = (f"r{round_}n{number}" for number in range(200))
        created = await asyncio.gather(*(store.commit(write(n, text="x" * 4000)) for n in names))
        await asyncio.gather(*(store.commit(deletion(obj)) for obj in created))
        return sum(path.stat().st_size for path in tmp_path.iterdir())

    sizes = [call(churn(round_)) for round_ in range(40)]
    call(store.close())
    assert sizes[-1] <= 1.05 * sizes[15]
