import contextlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import urllib3

from tests.support.api import Api
from tests.support.objects import config_map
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
