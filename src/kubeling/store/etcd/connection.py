"""The part of etcd's gRPC API that Kubeling uses, on whichever endpoint answers.

A failed read is simply sent again. A failed write is not, since it may have taken effect and only
its reply been lost. Either failure moves all later calls on to the next endpoint.

Upstream: etcd's own client, the library go.etcd.io/etcd/client/v3.
"""

import asyncio
import contextlib
import re
import sys
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from kubeling.store.contract import StoreError, Unavailable
from kubeling.store.etcd.metrics import read_quota
from kubeling.store.space import Full
from kubeling.transport.rpc import GrpcChannel, Messages, RpcError, Tls

CALL_SECONDS = 5.0
READ_SECONDS = 8.0
"""How long a read goes on trying, which outlasts an election."""

_ATTEMPT_SECONDS = 2.5
_PAUSE_SECONDS = 0.1
_MAINTENANCE_SECONDS = 120
_DEFAULT_QUOTA = 2 * 2**30
_LEARNER = "rpc not supported for learner"
"""What a member that cannot vote yet answers. Its code is UNAVAILABLE before etcd 3.6, and
FAILED_PRECONDITION since."""
_FAULTS_OF_THE_ENDPOINT = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN", "INTERNAL")
_URL = re.compile(r"(https?)://([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?/?", re.ASCII)
# The fields that we use of api/etcdserverpb/rpc.proto and api/mvccpb/kv.proto in etcd 3.6. Only
# their numbers travel, so some names are shorter here. Versions from 3.4 on have the same numbers,
# but lack `quota` before 3.6.
_MESSAGES = Messages(
    "etcdserverpb",
    {
        "Header": "revision=3 int64",
        "Entry": "key=1 bytes, mod_revision=3 int64, value=5 bytes",
        "RangeRequest": "key=1 bytes, range_end=2 bytes, limit=3 int64, revision=4 int64,"
        "keys_only=8 bool, count_only=9 bool",
        "RangeResponse": "header=1 Header, kvs=2 []Entry, more=3 bool, count=4 int64",
        "Put": "key=1 bytes, value=2 bytes",
        "DeleteRangeRequest": "key=1 bytes, range_end=2 bytes",
        "DeleteRangeResponse": "header=1 Header",
        "Compare": "result=1 int32, target=2 int32, key=3 bytes, mod_revision=6 int64",
        "Operation": "put=2 Put, delete=3 DeleteRangeRequest",
        "TxnRequest": "compare=1 []Compare, success=2 []Operation",
        "TxnResponse": "header=1 Header, succeeded=2 bool",
        "CompactRequest": "revision=1 int64, physical=2 bool",
        "CompactResponse": "",
        "StatusRequest": "",
        "StatusResponse": "header=1 Header, size=3 int64, term=6 uint64, errors=8 []string,"
        "size_in_use=9 int64, quota=12 int64",
        "DefragmentRequest": "",
        "DefragmentResponse": "",
        "Alarm": "member=1 uint64, type=2 int32",
        "AlarmRequest": "action=1 int32, member=2 uint64, type=3 int32",
        "AlarmResponse": "alarms=2 []Alarm",
        "NewWatch": "key=1 bytes, range_end=2 bytes, start_revision=3 int64, fragment=8 bool",
        "WatchRequest": "create_request=1 NewWatch",
        "Event": "type=1 int32, kv=2 Entry",
        "WatchResponse": "canceled=4 bool, compact_revision=5 int64, cancel_reason=6 string,"
        "events=11 []Event",
    },
)
_MOD_REVISION, _EQUAL, _GREATER = 2, 0, 1
_DEACTIVATE, _NO_SPACE = 2, 1


class TooOld(StoreError):
    """etcd has compacted the revision away."""


class TooLarge(StoreError):
    """A request or a reply exceeds what etcd or gRPC takes in one message."""


def is_at(key: bytes, revision: int) -> dict[str, Any]:
    """A condition of a transaction. A key that does not exist is at revision 0."""
    return {"key": key, "target": _MOD_REVISION, "result": _EQUAL, "mod_revision": revision}


def exists(key: bytes) -> dict[str, Any]:
    """A condition of a transaction: the key is there."""
    return is_at(key, 0) | {"result": _GREATER}


def put(key: bytes, value: bytes) -> dict[str, Any]:
    return {"put": {"key": key, "value": value}}


def under(prefix: bytes) -> dict[str, bytes]:
    """The range of all keys that begin with a prefix."""
    return {"key": prefix, "range_end": prefix[:-1] + bytes([prefix[-1] + 1])}


class Etcd:
    """A client that uses one endpoint until it fails, and then the next."""

    def __init__(self, urls: Sequence[str], tls: Tls) -> None:
        self.name = f"etcd at {','.join(urls)}"
        self._endpoints = [_endpoint(url, tls) for url in urls]
        self._channels = [
            GrpcChannel(f"dns:///{address}", _MESSAGES, tls, pings=True)
            for address, tls in self._endpoints
        ]
        self._quota, self._term_of_quota = _DEFAULT_QUOTA, -1
        self._turn = 0
        self.moved = asyncio.Event()
        """Set on leaving an endpoint, where a stream would otherwise wait in silence."""

    async def get(self, key: bytes, patience: float = READ_SECONDS, **fields: Any) -> Any:
        """Reads one key, as of the latest write. It keeps trying for `patience` seconds."""
        return await self._read(fields | {"key": key}, patience, _ATTEMPT_SECONDS)

    async def page(self, span: dict[str, bytes], limit: int, revision: int = 0) -> Any:
        """Reads the first keys of a range, as they stood at a revision if one is given."""
        fields = span | {"limit": limit, "revision": revision}
        return await self._read(fields, READ_SECONDS, 4 * CALL_SECONDS)

    async def count(self, start: bytes, end: bytes) -> int:
        found: int = (await self.get(start, range_end=end, count_only=True)).count
        return found

    async def _read(self, fields: dict[str, Any], patience: float, wait: float) -> Any:
        deadline = asyncio.get_running_loop().time() + patience
        while True:
            try:
                return await self.call("Range", fields, wait)
            except Unavailable:
                if asyncio.get_running_loop().time() >= deadline:
                    raise
            await asyncio.sleep(_PAUSE_SECONDS)

    async def transact(self, conditions: list[Any], operations: list[Any]) -> Any:
        """Does all operations if all conditions hold. After a lost reply it is not sent again."""
        return await self.call("Txn", {"compare": conditions, "success": operations})

    async def call(
        self, method: str, fields: dict[str, Any], wait: float = CALL_SECONDS, service: str = "KV"
    ) -> Any:
        """Makes one call. A learner does nothing with what it refuses, so that goes to the next."""
        endpoints_left = len(self._channels)
        while True:
            turn, endpoints_left = self._turn, endpoints_left - 1
            try:
                return await self._channel.call(service, method, fields, wait)
            except RpcError as error:
                failure = self._failure(error, turn)
                if _LEARNER not in str(error) or not endpoints_left:
                    raise failure from None

    async def status(self) -> Any:
        """A member's size and alarms. It is empty for a user who may only read and write keys."""
        try:
            return await self.call("Status", {}, _ATTEMPT_SECONDS, "Maintenance")
        except Unavailable:
            raise
        except StoreError:
            return _MESSAGES["StatusResponse"]()

    async def quota(self, status: Any) -> int:
        """How large etcd may grow. That is a flag, so it is read again only in a new Raft term."""
        if not status.quota and status.term != self._term_of_quota:
            endpoint = self._endpoints[self._turn % len(self._endpoints)]
            found = await asyncio.to_thread(read_quota, *endpoint)
            self._quota, self._term_of_quota = found or self._quota, status.term
        quota: int = status.quota or self._quota
        return quota if quota > 0 else sys.maxsize

    async def compact(self) -> None:
        """Drops all history."""
        fields = {"revision": (await self.status()).header.revision, "physical": True}
        with contextlib.suppress(TooOld):
            await self.call("Compact", fields, _MAINTENANCE_SECONDS)

    async def compact_and_defragment(self) -> None:
        """Shrinks etcd's files, one member at a time, since each answers nothing meanwhile."""
        await self.compact()
        for channel in self._channels:
            with contextlib.suppress(RpcError):  # if it is still too large, it renews the alarm
                await channel.call("Maintenance", "Status", {}, _ATTEMPT_SECONDS)
                await channel.call("Maintenance", "Defragment", {}, _MAINTENANCE_SECONDS)

    async def disarm(self) -> None:
        """Ends the alarms that are about space, so that etcd takes writes again."""
        for alarm in (await self.call("Alarm", {}, service="Maintenance")).alarms:
            if alarm.type == _NO_SPACE:
                fields = {"action": _DEACTIVATE, "member": alarm.member, "type": _NO_SPACE}
                await self.call("Alarm", fields, service="Maintenance")

    def refusal(self) -> Full:
        """The error for a write that there is no room for."""
        return Full(
            f"{self.name} is full (database space exceeded); delete objects, or raise its "
            "--quota-backend-bytes. If it stays full, run `etcdctl compact REVISION` with its "
            "latest revision, `etcdctl defrag --cluster` and `etcdctl alarm disarm`"
        )

    async def watch(self, prefix: bytes, start: int) -> AsyncGenerator[Any, None]:
        """Gives each event from a revision on, and ends only by raising."""
        turn = self._turn
        request = {"create_request": under(prefix) | {"start_revision": start, "fragment": True}}
        # With this header, a member that is cut off from the others says so.
        replies = self._channel.follow("Watch", "Watch", request, {"hasleader": "true"})
        try:
            async for reply in replies:
                if reply.compact_revision:
                    raise TooOld(f"{self.name} no longer has revision {start}")
                if reply.canceled:
                    raise RpcError("CANCELLED", reply.cancel_reason)
                for event in reply.events:
                    yield event
            raise RpcError("UNAVAILABLE", "the watch has ended")
        except RpcError as error:
            raise self._failure(error, turn) from None
        finally:
            await replies.aclose()

    def move_on(self) -> None:
        """Turns to the next endpoint."""
        self._turn += 1
        self.moved.set()

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    @property
    def _channel(self) -> GrpcChannel:
        return self._channels[self._turn % len(self._channels)]

    def _failure(self, error: RpcError, turn: int) -> StoreError:
        if error.code == "OUT_OF_RANGE" and "compacted" in str(error):
            return TooOld(f"{self.name}: {error}")
        if "larger than max" in str(error) or "too large" in str(error):
            return TooLarge(f"{self.name}: {error}")
        if "database space exceeded" in str(error):
            return self.refusal()
        if error.code not in _FAULTS_OF_THE_ENDPOINT and _LEARNER not in str(error):
            return StoreError(f"{self.name} refuses: {error}")
        if turn == self._turn:  # many calls fail together, and must move on only once
            self.move_on()
        return Unavailable(f"{self.name} cannot be reached or has no quorum ({error})")


def _endpoint(url: str, tls: Tls) -> tuple[str, Tls | None]:
    if not (match := _URL.fullmatch(url)):
        raise StoreError(f"{url!r} is no URL of etcd; write one such as https://10.0.0.1:2379")
    scheme, host, port = match.groups()
    if scheme == "http" and any(tls):
        raise StoreError(f"{url} would not use the certificates for etcd; write https://")
    return f"{host}:{port or 2379}", tls if scheme == "https" else None
