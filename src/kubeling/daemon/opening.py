"""Opens what a control plane starts from: its store and its keys."""

import contextlib
import time

from msgspec.structs import replace

from kubeling.daemon.options import Options
from kubeling.daemon.state.directory import Facts, StateDir
from kubeling.machinery.resources import NODES
from kubeling.pki.authority import Authority
from kubeling.pki.issuer import Issuer
from kubeling.pki.keys import Keys
from kubeling.store import Store
from kubeling.store.sqlite import SqliteStore


async def open_state(
    stack: contextlib.AsyncExitStack, options: Options, facts: Facts
) -> tuple[Store, Keys, Facts]:
    """Also returns the facts, with what this control plane has learnt of its place."""
    state, is_new = options.state, options.state.facts() is None
    store: Store
    if not facts.etcd:
        store = SqliteStore(state.database)
        stack.push_async_callback(store.close)
        return store, _own_keys(state, options.issuer), facts
    from kubeling.daemon.joining.control_plane import fetch_keys
    from kubeling.daemon.state.shared_store import open_store

    token = options.join if is_new or not state.keys.exists() else None
    keys = await fetch_keys(token) if token else _own_keys(state, options.issuer)
    store, etcd = await open_store(facts.etcd, keys, may_found=is_new and not token)
    stack.push_async_callback(store.close)
    if token:
        state.write_keys(keys)
        if is_new and store.cache.table(NODES.qualified).get(("", facts.node_name)):
            facts = replace(facts, node_name=f"{facts.node_name[:58]}-{etcd.member}")
    state.write_facts(facts := replace(facts, etcd=etcd))
    return store, keys, facts


def _own_keys(state: StateDir, issuer: Issuer) -> Keys:
    if not state.keys.exists():
        state.write_keys(Keys.create(issuer))
    keys = state.read_keys(issuer)
    certificate, key = keys.authority.credential
    validity = issuer.validity(certificate)
    # It may be too old, or have been made by a clock that was fast. With the same key, all that it
    # has signed stays good, and so do the copies of its old certificate.
    if not validity.start <= time.time() < validity.renewal_time:
        state.write_keys(keys := keys._replace(authority=Authority.create(key, issuer)))
    return keys
