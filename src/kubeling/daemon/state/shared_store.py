"""A state directory's membership of a cluster that is kept in etcd.

Several control planes may share one etcd, and a mistyped `--etcd` may lead to somebody else's. So
etcd holds a record with the fingerprint of the cluster's authority, and only a control plane with
those keys opens the store. Each gets a member number, and the last to leave removes the data.

Upstream: none; kube-apiserver takes whatever it finds under its `--etcd-prefix` for its own.
"""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeling.daemon.state.facts import EtcdFacts
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.store import Unavailable
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd
from kubeling.store.etcd.store import EtcdStore
from kubeling.transport.rpc import Tls

if TYPE_CHECKING:
    from kubeling.store.encryption.keyring import Keyring

START_SECONDS = 30
"""How long to wait for an etcd that does not answer yet, as after a reboot."""
LEADER_LEASE = ("kube-system", "kubeling-leader")

_ANOTHER_CLUSTER = (
    "holds a cluster with other keys; to join it, run `kubeling token --control-plane` on one of "
    "its control planes and give the token to --join"
)
_NO_CLUSTER = (
    "holds no cluster; check --etcd, or bring a backup back with `kubeling restore` and the same "
    "--state-dir"
)


async def open_store(
    facts: EtcdFacts, keys: Keys, keyring: "Keyring | None", *, may_found: bool
) -> tuple[EtcdStore, EtcdFacts]:
    """Opens the store, and returns it with the facts that have this member's number.

    If etcd holds no cluster, `may_found` says whether to begin one or to refuse.
    """
    etcd = _connect(facts)
    async with contextlib.AsyncExitStack() as on_failure:
        on_failure.push_async_callback(etcd.close)
        try:
            record = await keyspace.read_record(etcd, START_SECONDS)
        except Unavailable as error:
            raise SetupError(f"{error}; start it, or correct --etcd") from None
        if record is None and may_found:
            await keyspace.create_cluster(etcd, keys.authority.fingerprint)
            record = await keyspace.read_record(etcd)
        record = own_record(etcd, record, keys)
        await keyspace.remove_other_generations(etcd)
        store = await EtcdStore.open(etcd, record, keyring)  # one that lacks a key is no member
        on_failure.pop_all()
        on_failure.push_async_callback(store.close)  # which closes the connection
        facts = await as_member(etcd, facts)
        on_failure.pop_all()
    return store, facts


def own_record(
    etcd: Etcd, record: keyspace.ClusterRecord | None, keys: Keys
) -> keyspace.ClusterRecord:
    """Returns the record if it is of the cluster that has these keys, or raises SetupError."""
    if record is None or record.authority != keys.authority.fingerprint:
        raise SetupError(f"{etcd.name} {_ANOTHER_CLUSTER if record else _NO_CLUSTER}")
    return record


async def as_member(etcd: Etcd, facts: EtcdFacts) -> EtcdFacts:
    """Enters this control plane in etcd, and returns the facts with its number."""
    return replace(facts, member=await keyspace.add_member(etcd, facts.member))


async def leave(facts: EtcdFacts, keys: Keys) -> str:
    """Removes this member. Returns a remark for the user if the cluster's data stays in etcd."""
    try:
        async with connected(facts) as etcd:
            record = await keyspace.read_record(etcd)
            if record is None or record.authority != keys.authority.fingerprint:
                return ""
            if facts.member is not None and await keyspace.remove_member(etcd, facts.member):
                return ""
            return "the cluster stays in etcd for its other control planes"
    except SetupError as error:
        return f"{error}; `etcdctl del --prefix {keyspace.ROOT.decode()}` removes the data there"


@contextlib.asynccontextmanager
async def connected(facts: EtcdFacts) -> AsyncIterator[Etcd]:
    etcd = _connect(facts)
    try:
        yield etcd
    finally:
        await etcd.close()


def _connect(facts: EtcdFacts) -> Etcd:
    if bool(facts.cert_file) != bool(facts.key_file):
        raise SetupError("--etcd-certfile and --etcd-keyfile go together; give both")
    return Etcd(facts.urls, Tls(*map(_pem, (facts.ca_file, facts.key_file, facts.cert_file))))


def _pem(path: str) -> bytes | None:
    try:
        content = Path(path).read_bytes() if path else None
    except OSError as error:
        raise SetupError(f"cannot read {path} ({error.strerror}), which etcd needs") from None
    if content is not None and b"-----BEGIN " not in content:
        raise SetupError(f"{path} is not in PEM format, as a certificate or key for etcd must be")
    return content
