"""Turns a query into a reply: from the zone where it has authority, and otherwise from upstream."""

import contextlib
import struct
from collections.abc import Awaitable, Callable
from random import Random
from typing import Any

from dnslib import CLASS, CNAME, EDNS0, QTYPE, RCODE, RR, SRV, A, DNSError, DNSLabel, DNSRecord

from kubeling.network.dns.wire import is_query, is_truncated, reply_code
from kubeling.network.dns.zone import TTL, Zone

Forwarder = Callable[[bytes, bool], Awaitable[bytes | None]]
"""Takes a query, and whether to use TCP. Returns None if no server answers."""

_PLAIN_DATAGRAM, _LARGEST_DATAGRAM, _LARGEST_MESSAGE = 512, 4096, 65535
_LONGEST_CHAIN = 8
_UNREADABLE = (DNSError, ValueError, RecursionError, struct.error)


class Answerer:
    def __init__(self, zone: Zone, forward: Forwarder, random: Random) -> None:
        self._zone, self._forward, self._random = zone, forward, random

    async def reply(self, data: bytes, tcp: bool) -> bytes | None:
        if not is_query(data):  # replying to a reply could make a loop
            return None
        try:
            query = DNSRecord.parse(data)
            query.pack()
        except _UNREADABLE:
            return _bare_refusal(data, RCODE.FORMERR)
        if query.header.opcode or len(query.questions) != 1:
            return _bare_refusal(data, RCODE.NOTIMP if query.header.opcode else RCODE.FORMERR)
        try:
            return await self._answer(query, data, tcp)
        except _UNREADABLE:  # Kubernetes accepts some names that DNS cannot hold
            reply = query.reply(ra=1, aa=0)
            reply.header.rcode = RCODE.SERVFAIL
            return _packed(reply, query, tcp)

    async def _answer(self, query: DNSRecord, data: bytes, tcp: bool) -> bytes:
        reply = query.reply(ra=1, aa=0)
        if not self._zone.has_authority(query.q.qname):
            if forwarded := await self._forward(data, tcp):
                return forwarded
            reply.header.rcode = RCODE.SERVFAIL
        elif query.q.qclass != CLASS.IN or query.q.qtype in (QTYPE.AXFR, QTYPE.IXFR):
            reply.header.rcode = RCODE.REFUSED
        else:
            reply.header.aa = 1
            await self._resolve(reply, query.q.qname, query.q.qtype)
        return _packed(reply, query, tcp)

    async def _resolve(self, reply: DNSRecord, name: DNSLabel, wanted: int) -> None:
        """Fills the reply from the zone, following CNAMEs such as that of an ExternalName."""
        for _ in range(_LONGEST_CHAIN):
            if not self._zone.has_authority(name):
                await self._follow_outside(reply, name, wanted)
                return
            found = self._zone.lookup(name)
            records = [_record(name, data) for data in found or ()]
            answers = [record for record in records if wanted in (record.rtype, QTYPE.ANY)]
            if answers or not (found and isinstance(found[0], CNAME)):
                self._finish(reply, answers, exists=found is not None)
                return
            reply.add_answer(*records)
            name = found[0].label
        reply.rr.clear()
        reply.header.rcode = RCODE.SERVFAIL

    def _finish(self, reply: DNSRecord, answers: list[RR], exists: bool) -> None:
        """Without answers, a name that exists gets NOERROR, and one that does not NXDOMAIN."""
        self._random.shuffle(answers)  # most clients take the first
        reply.add_answer(*answers)
        if not answers:
            reply.add_auth(_record(self._zone.domain, self._zone.start_of_authority))
            reply.header.rcode = RCODE.NOERROR if exists else RCODE.NXDOMAIN
        targets = [each.rdata.target for each in answers if isinstance(each.rdata, SRV)]
        for target in list(dict.fromkeys(targets))[:_LONGEST_CHAIN]:
            addresses = (data for data in self._zone.lookup(target) or () if isinstance(data, A))
            reply.add_ar(*(_record(target, data) for data in addresses))

    async def _follow_outside(self, reply: DNSRecord, name: DNSLabel, wanted: int) -> None:
        """Adds the records of a CNAME's target. If that fails, the alias alone is still true."""
        if data := await self._ask_outside(name, wanted):
            reply.header.tc = is_truncated(data)  # so that nobody keeps a part as the whole
            with contextlib.suppress(*_UNREADABLE):
                reply.add_answer(*DNSRecord.parse(data).rr)

    async def _ask_outside(self, name: DNSLabel, wanted: int) -> bytes | None:
        """This query is our own, so no client will repeat it in another way for us."""
        query = DNSRecord.question(name)
        query.q.qtype = wanted
        plain = bytes(query.pack())
        query.add_ar(EDNS0(udp_len=_LARGEST_DATAGRAM))
        data = await self._forward(bytes(query.pack()), False)
        if data and reply_code(data) == RCODE.FORMERR:  # the server does not know EDNS
            data = await self._forward(plain, False)
        if data and is_truncated(data):
            return await self._forward(plain, True) or data
        return data


def _record(name: DNSLabel | str, data: Any) -> RR:
    return RR(name, getattr(QTYPE, type(data).__name__), ttl=TTL, rdata=data)


def _packed(reply: DNSRecord, query: DNSRecord, tcp: bool) -> bytes:
    """What does not fit is left out, and a client that is told so asks again over TCP."""
    sizes = [min(r.rclass, _LARGEST_DATAGRAM) for r in query.ar if r.rtype == QTYPE.OPT]
    room = _LARGEST_MESSAGE if tcp else max([_PLAIN_DATAGRAM, *sizes])
    options = [EDNS0(udp_len=_LARGEST_DATAGRAM)] if sizes else []
    reply.add_ar(*options)
    while len(data := bytes(reply.pack())) > room:
        if len(reply.ar) > len(options):
            reply.ar = options
        else:
            reply.rr = reply.rr[: len(reply.rr) * room // len(data)]
            reply.header.tc = 1  # truncated
    return data


def _bare_refusal(query: bytes, code: int) -> bytes:
    """A reply of only a header, for a query that cannot be parsed. It keeps the ID and opcode."""
    return query[:2] + bytes([query[2] & 0x79 | 0x80, code]) + bytes(8)
