"""The cluster's names, and the records that each has.

A Service's name gives its cluster IP. That of a headless one gives the addresses of its ready
endpoints, which is how `db-0.db.default.svc.cluster.local` finds a StatefulSet's pod. Each answer
is read from the informers, so there is no zone file to keep current.

A name with nothing but names below it, such as `default.svc.cluster.local`, exists and has no
records. To deny it would tell a caching resolver that nothing below it exists either.

Upstream: none; the `kubernetes` plugin of CoreDNS does this job.
"""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from dnslib import AAAA, CNAME, NS, PTR, SOA, SRV, TXT, A, DNSLabel

from kubeling.machinery.addresses import ipv4_addresses, parse_address
from kubeling.machinery.objects import Key, Object, key_of
from kubeling.machinery.resources import ENDPOINT_SLICES, NAMESPACES, SERVICES
from kubeling.network.slices import by_service, ready_endpoints
from kubeling.reconcile.manager import Manager
from kubeling.rules.ranges import Ranges

TTL = 5

_REVERSE = ["in-addr", "arpa"]

Records = list[Any] | None
"""The data of all types that a name has, or None if there is no such name."""


class _Host(NamedTuple):
    """A ready endpoint."""

    name: str
    address: str
    ports: Sequence[Object]


def _by_cluster_ip(service: Object) -> list[str]:
    return ipv4_addresses(service["spec"].get("clusterIPs", ()))


def _by_address(endpoint_slice: Object) -> list[str]:
    return [a for endpoint in endpoint_slice.get("endpoints") or () for a in endpoint["addresses"]]


class Zone:
    def __init__(self, manager: Manager, ranges: Ranges, domain: str) -> None:
        self.domain = domain.strip(".").lower()
        name_server, contact = f"ns.dns.{self.domain}", f"hostmaster.{self.domain}"
        self.start_of_authority = SOA(name_server, contact, (1, 7200, 1800, 86400, TTL))
        self._suffix = self.domain.split(".")
        self._ranges = ranges
        self._services, self._slices = manager.informer(SERVICES), manager.informer(ENDPOINT_SLICES)
        self._namespaces = manager.informer(NAMESPACES)

    def has_authority(self, name: DNSLabel) -> bool:
        """Whether a name is in the cluster's domain, or is the reverse name of its address."""
        labels = _labels(name)
        if labels[-len(self._suffix) :] == self._suffix:
            return True
        if not (address := _reversed_address(labels)):
            return False
        ours = self._ranges.pods, self._ranges.services
        return any(IPv4Address(address) in each for each in ours) or bool(
            self._ptr_records(address)
        )

    def lookup(self, name: DNSLabel) -> Records:
        labels = _labels(name)
        if address := _reversed_address(labels):
            return self._ptr_records(address) or None
        match labels[: -len(self._suffix)]:
            case []:
                return [self.start_of_authority, NS(self.start_of_authority.mname)]
            case ["svc" | "pod" | "dns"]:
                return []
            case ["dns-version"]:
                return [TXT("1.1.0")]
            case ["ns", "dns"]:
                return [A(self._ranges.dns_address)]
            case [namespace, "svc" | "pod"] if self._namespaces.get(("", namespace)):
                return []
            case [dashed, namespace, "pod"] if self._namespaces.get(("", namespace)):
                found = (parse_address(dashed.replace("-", mark)) for mark in ".:")
                return [_address_record(str(each)) for each in found if each] or None
            case [*below, service, namespace, "svc"]:
                stored = self._services.get((namespace, service))
                return self._of_service(stored, below) if stored else None
        return None

    def _of_service(self, service: Object, below: list[str]) -> Records:
        spec = service["spec"]
        if spec["type"] == "ExternalName":
            return None if below else [CNAME(spec["externalName"])]
        match below:
            case []:
                addresses = [host.address for host in self._targets(service)]
                records = list(map(_address_record, dict.fromkeys(addresses)))
                return [*records, *self._srv_records(service)] if records else None
            case ["_tcp" | "_udp" | "_sctp"]:
                return [] if self._srv_records(service, protocol=below[0]) else None
            case [host_name]:
                hosts = (h for h in self._hosts(key_of(service)) if h.name == host_name)
                return list(map(_address_record, dict.fromkeys(h.address for h in hosts))) or None
            case [port, protocol]:
                return self._srv_records(service, port, protocol) or None
        return None

    def _srv_records(self, service: Object, name: str = "", protocol: str = "") -> list[SRV]:
        places = dict.fromkeys(
            (port["port"], self._full_name(key_of(service), host.name))
            for host in self._targets(service)
            for port in host.ports
            if 0 < port.get("port", 0) < 2**16
            and name in ("", f"_{port.get('name', '')}")
            and protocol in ("", f"_{port['protocol'].lower()}")
        )
        return [SRV(0, max(1, 100 // len(places)), *place) for place in places]

    def _targets(self, service: Object) -> list[_Host]:
        """The Service itself or, if it is headless, its endpoints."""
        spec = service["spec"]
        if spec.get("clusterIP") == "None":
            return list(self._hosts(key_of(service)))
        return [_Host("", each, spec.get("ports", ())) for each in spec.get("clusterIPs", ())]

    def _hosts(self, service: Key) -> Iterator[_Host]:
        for each in self._slices.find(by_service, service):
            yield from _hosts_in(each)

    def _ptr_records(self, address: str) -> list[PTR]:
        names = [self._full_name(key_of(s)) for s in self._services.find(_by_cluster_ip, address)]
        names += (
            self._full_name(service, host.name)
            for each in (() if names else self._slices.find(_by_address, address))
            for service in by_service(each)
            for host in _hosts_in(each)
            if host.address == address and self._services.get(service)
        )
        return list(map(PTR, dict.fromkeys(names)))

    def _full_name(self, service: Key, host: str = "") -> str:
        namespace, name = service
        return ".".join(filter(None, (host, name, namespace, "svc", self.domain)))


def _hosts_in(endpoint_slice: Object) -> Iterator[_Host]:
    for endpoint in ready_endpoints(endpoint_slice):
        for address in map(str, filter(None, map(parse_address, endpoint["addresses"]))):
            name = endpoint.get("hostname") or address.replace(".", "-").replace(":", "-")
            yield _Host(name, address, endpoint_slice.get("ports") or ())


def _labels(name: DNSLabel) -> list[str]:
    return [label.lower().decode("latin-1") for label in name.label]


def _reversed_address(labels: list[str]) -> str:
    found = ipv4_addresses([".".join(labels[3::-1])]) if labels[4:] == _REVERSE else []
    return found[0] if found else ""


def _address_record(address: str) -> A | AAAA:
    return AAAA(address) if ":" in address else A(address)
