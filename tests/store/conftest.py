import asyncio

import pytest

from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd
from kubeling.store.etcd.store import EtcdStore
from kubeling.transport.rpc import Tls


@pytest.fixture(scope="session")
def call():
    """Runs a coroutine. The loop stays, since gRPC may report to it after a channel is closed."""
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def open_etcd(call):
    """Opens a store on these members. Each is as another process's would be."""
    stores = []

    async def opened(*members):
        etcd = Etcd([each.url for each in members], Tls())
        await keyspace.read_record(etcd, 30)
        await keyspace.create_cluster(etcd, "ours")
        stores.append(await EtcdStore.open(etcd, await keyspace.read_record(etcd)))
        return stores[-1]

    yield lambda *members: call(opened(*members))
    for store in stores:
        call(store.close())
