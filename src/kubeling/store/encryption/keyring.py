"""Chooses the key for each value: a resource's first to write, and the one that it names to read.

A value that no key opens is never skipped. Controllers would take its object for deleted, and act
on that. So the store refuses to open, and says which key it needs.

Upstream: `prefixTransformers`, in staging/src/k8s.io/apiserver/pkg/storage/value/transformer.go.
"""

import bz2
import contextlib
from typing import NamedTuple

from kubeling.machinery.objects import Key
from kubeling.store.contract import ENCRYPTED, Unreadable
from kubeling.store.encryption.ciphers import Cipher, cipher_for
from kubeling.store.encryption.settings import EncryptionConfiguration, Provider, ResourcePattern
from kubeling.store.etcd.values import LARGEST_VALUE, from_value, is_compressed
from kubeling.store.snapshots import Snapshot


class _Slot(NamedTuple):
    """One key of a resource's list, or the place that `identity` has in it."""

    prefix: bytes
    cipher: Cipher | None


_IDENTITY = _Slot(b"", None)


class Decrypted(NamedTuple):
    body: bytes
    is_stale: bool
    """Whether it would now be written with another key, with none, or with one at last."""


class Keyring:
    """The keys of an EncryptionConfiguration. A `table` is the name of a resource."""

    def __init__(self, configuration: EncryptionConfiguration) -> None:
        self._by_pattern: dict[ResourcePattern, list[_Slot]] = {}
        for rule in configuration.resources:
            slots = [slot for provider in rule.providers for slot in _slots_of(provider)]
            for pattern in rule.patterns:
                self._by_pattern.setdefault(pattern, []).extend(slots)
        self._by_table: dict[str, list[_Slot]] = {}

    @property
    def writers(self) -> str:
        """Names each resource with the key that writes it. Empty if nothing is encrypted."""
        prefixes = {".".join(each): slots[0].prefix for each, slots in self._by_pattern.items()}
        lines = sorted(f"{name} {prefix.decode()}" for name, prefix in prefixes.items())
        return "\n".join(lines) if any(prefixes.values()) else ""

    def encrypt(self, table: str, key: Key, body: bytes) -> bytes:
        """The value to store. For a resource that is not encrypted, that is the body itself.

        What is encrypted cannot be compressed later, so a body that is too large for etcd is
        compressed here. That holds on SQLite too, whose backup may be restored to etcd.
        """
        prefix, cipher = self._slots(table)[0]
        if cipher is None:
            return body
        if len(body) > LARGEST_VALUE and not is_compressed(body):
            body = bz2.compress(body)
        return prefix + cipher.encrypt(body, _place(table, key))

    def decrypt(self, table: str, key: Key, value: bytes) -> Decrypted:
        """The object's JSON. Raises Unreadable."""
        slots = self._slots(table)
        if not value.startswith(ENCRYPTED):
            if _IDENTITY not in slots:
                raise Unreadable.without_identity(table, key)
            return Decrypted(from_value(value), is_stale=slots[0] != _IDENTITY)
        is_named = False
        for position, (prefix, cipher) in enumerate(slots):
            if cipher and value.startswith(prefix):  # two keys may have the same name
                is_named = True
                with contextlib.suppress(ValueError):
                    body = _as_json(cipher.decrypt(value[len(prefix) :], _place(table, key)))
                    return Decrypted(body, is_stale=position > 0)
        refusal = Unreadable.with_wrong_key if is_named else Unreadable.without_key
        raise refusal(table, key, value)

    def decrypt_all(self, snapshot: Snapshot) -> set[tuple[str, Key]]:
        """Puts plain bodies in the snapshot, and returns the stale objects. Raises Unreadable."""
        stale = set()
        for index, entry in enumerate(snapshot.entries):
            body, is_stale = self.decrypt(entry.table, entry.key, entry.body)
            snapshot.entries[index] = entry._replace(body=body)
            if is_stale:
                stale.add((entry.table, entry.key))
        return stale

    def encrypted(self, snapshot: Snapshot) -> Snapshot:
        """A copy of a plain snapshot, in the form to store."""
        entries = [e._replace(body=self.encrypt(e.table, e.key, e.body)) for e in snapshot.entries]
        return snapshot._replace(entries=entries)

    def _slots(self, table: str) -> list[_Slot]:
        if table not in self._by_table:
            exact = ResourcePattern.parse(table)
            found = filter(None, map(self._by_pattern.get, (exact, *exact.wildcards())))
            self._by_table[table] = next(found, [_IDENTITY])
        return self._by_table[table]


def _slots_of(provider: Provider) -> list[_Slot]:
    if provider.name == "identity":
        return [_IDENTITY]
    start = ENCRYPTED + f"{provider.name}:v1:".encode()
    return [
        _Slot(start + f"{key.name}:".encode(), cipher_for(provider.name, key.material()))
        for key in provider.keys
    ]


def _place(table: str, key: Key) -> bytes:
    """The same in every store, so that a backup can move between them."""
    return "/".join((table, *key)).encode()


def _as_json(decrypted: bytes) -> bytes:
    """Raises ValueError for the noise that `aescbc` can make of a wrong key."""
    try:
        body = from_value(decrypted)
    except OSError:
        raise ValueError from None
    if not (body.startswith(b'{"') and body.endswith(b"}")):
        raise ValueError
    body.decode()  # noise is not UTF-8
    return body
