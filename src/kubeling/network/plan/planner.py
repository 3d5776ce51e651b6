"""Knows which objects a change concerns, and plans again for those alone.

Among ten thousand Services, a pod that becomes ready must not cost a pass over all of them. So each
rule has an owner: a Service, a pod or the node. An informer's handler only marks owners as stale,
and `changes` plans those when the proxier is ready to write.

Upstream: `ServiceChangeTracker`, in pkg/proxy.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from kubeling.client.informer import by_namespace
from kubeling.machinery import resources
from kubeling.machinery.addresses import ipv4_addresses
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Key, Object, key_of, labels_of, name_of, namespace_of
from kubeling.network.plan import dns, policies
from kubeling.network.plan.rules import Direction, PeerGroup, Quarantine, Rule
from kubeling.network.plan.services import plan_host_ports, plan_private_ports, plan_service
from kubeling.network.site import NetworkSite
from kubeling.network.slices import by_service
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import by_node, is_active, is_finished, node_of

Owner = tuple[str, Key]
"""The kind of thing that gives rise to some rules, and which one."""

_NODE: Owner = ("node", ("", ""))
_ANY_NAMESPACE = ""


class Planner:
    def __init__(
        self,
        manager: Manager,
        site: NetworkSite,
        listeners: dns.Listeners,
        wake: Callable[[], None],
    ) -> None:
        self._site, self._listeners, self._wake = site, listeners, wake
        self._stale: dict[Owner, None] = {_NODE: None}
        self._groups: defaultdict[str, Counter[PeerGroup]] = defaultdict(Counter)
        """Those that some policy names, by the namespace to which they are confined."""
        self._zone = ""
        self._pods = manager.informer(resources.PODS)
        self._namespaces = manager.informer(resources.NAMESPACES)
        self._policies = manager.informer(resources.NETWORK_POLICIES)
        self._services = manager.informer(resources.SERVICES)
        self._slices = manager.informer(resources.ENDPOINT_SLICES)
        self._pods.on_change(self._pod_changed)
        self._policies.on_change(self._policy_changed)
        self._namespaces.on_change(self._namespace_changed)
        if site.proxy:
            self._services.on_change(lambda *both: self._mark("service", _keys(both)))
            self._slices.on_change(self._slice_changed)
            manager.informer(resources.NODES).on_change(self._node_changed)

    def changes(self) -> Iterator[tuple[Owner, list[Rule]]]:
        """All the rules of each owner whose rules may have changed since the last call."""
        planners = {"service": self._plan_service, "pod": self._plan_pod, "node": self._plan_node}
        while self._stale:
            (kind, key), _ = self._stale.popitem()
            yield (kind, key), list(planners[kind](key))

    def _plan_service(self, key: Key) -> Iterable[Rule]:
        if (service := self._services.get(key)) is None:
            return ()
        return plan_service(service, self._slices.find(by_service, key), self._site, self._zone)

    def _plan_pod(self, key: Key) -> Iterator[Rule]:
        if (pod := self._pods.get(key)) is None or is_finished(pod):
            return
        is_local = node_of(pod) == self._site.node
        if is_local and self._site.closed and pod["spec"].get("hostNetwork"):
            yield from plan_private_ports(pod)
        if not (address := _address_of(pod)):
            return
        groups = [*self._groups.get(key[0], ()), *self._groups[_ANY_NAMESPACE]]
        yield from policies.plan_memberships(pod, address, self._labels(key[0]), groups)
        if is_local:
            yield from plan_host_ports(pod, address)
            for isolation in policies.plan_isolation(pod, address, self._policies_over(pod)):
                yield dns.with_dns(
                    isolation, self._site, self._listeners, self._labels(dns.NAMESPACE)
                )

    def _plan_node(self, _: Key) -> Iterator[Rule]:
        yield from dns.plan_dns(self._site, self._listeners)
        pods = list(filter(_is_attached, self._local_pods()))
        coming = list(filter(_awaits_address, pods))
        settled = {_address_of(pod) for pod in pods if not _awaits_address(pod)}
        for direction in Direction:
            known = None
            if any(policies.isolating(self._policies_over(p), p, direction) for p in coming):
                known = tuple(sorted({self._site.gateway, *filter(None, settled)}))
            yield Quarantine(direction, known)

    def _mark(self, kind: str, keys: Iterable[Key]) -> None:
        self._stale.update(((kind, key), None) for key in keys)
        if self._stale:
            self._wake()

    def _slice_changed(self, *both: Object | None) -> None:
        self._mark("service", (key for each in both if each for key in by_service(each)))

    def _node_changed(self, _: Object | None, new: Object | None) -> None:
        if new and name_of(new) == self._site.node:
            zone = labels_of(new).get("topology.kubernetes.io/zone", "")
            if zone != self._zone:
                self._zone = zone
                self._mark("service", _keys(self._services.all()))

    def _pod_changed(self, *both: Object | None) -> None:
        is_local = any(pod and node_of(pod) == self._site.node for pod in both)
        if is_local and self._policies.all():
            self._stale[_NODE] = None
        if is_local or self._policies.all():
            self._mark("pod", _keys(both))

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if new and self._policies.all() and (not old or labels_of(old) != labels_of(new)):
            self._mark("pod", _keys(self._pods.find(by_namespace, name_of(new))))
            if name_of(new) == dns.NAMESPACE:
                self._mark("pod", _keys(self._local_pods()))

    def _policy_changed(self, old: Object | None, new: Object | None) -> None:
        for policy, step in ((new, 1), (old, -1)):
            if policy:
                for group in policies.groups_of(policy):
                    self._count(group, step)
                self._stale[_NODE] = None
                here = (p for p in self._local_pods() if namespace_of(p) == namespace_of(policy))
                self._mark("pod", _keys(here))

    def _count(self, group: PeerGroup, step: int) -> None:
        """Counts the policies that name a group. When it comes or goes, its pods are stale."""
        home = group.namespace if isinstance(group.namespace, str) else _ANY_NAMESPACE
        counts = self._groups[home]
        was_known = group in counts
        counts[group] += step
        if not counts[group]:
            del counts[group]
        if was_known != (group in counts):
            for name in [home] if home else map(name_of, self._namespaces.all()):
                if policies.covers_namespace(group, name, self._labels(name)):
                    self._mark("pod", _keys(self._pods.find(by_namespace, name)))

    def _local_pods(self) -> list[Object]:
        return self._pods.find(by_node, self._site.node)

    def _policies_over(self, pod: Object) -> list[Object]:
        return self._policies.find(by_namespace, namespace_of(pod))

    def _labels(self, namespace: str) -> dict[str, str]:
        found = self._namespaces.get(("", namespace))
        return labels_of(found) if found else EMPTY


def _keys(objects: Iterable[Object | None]) -> Iterator[Key]:
    return (key_of(obj) for obj in objects if obj)


def _is_attached(pod: Object) -> bool:
    """Whether a pod is on the pod network. A finished one's address may be another's by now."""
    return not pod["spec"].get("hostNetwork") and not is_finished(pod)


def _awaits_address(pod: Object) -> bool:
    """A pod whose sandbox is being replaced, as after a reboot, still shows its old address."""
    sandbox = find_condition(conditions_of(pod), "PodReadyToStartContainers") or EMPTY
    is_replaced = sandbox.get("status") == "False" and is_active(pod)
    return is_replaced or not pod["status"].get("podIP")


def _address_of(pod: Object) -> str:
    addresses = ipv4_addresses(each["ip"] for each in pod["status"].get("podIPs", ()))
    return addresses[0] if addresses and _is_attached(pod) else ""
