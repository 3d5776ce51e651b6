"""Asks scheduler extenders: HTTP servers that filter, score, vet a preemption or bind.

An extender adds a rule without a change to the scheduler, at the price of a request for each pod.
Its reply is a stranger's, so every field is checked. Names are matched whatever their case, as Go
does, since extenders rely on that.

Upstream: `HTTPExtender`, in pkg/scheduler/extender.go.
Differs: before a preemption, an extender's `filter` is asked about the candidate nodes too.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import quote

import msgspec

from kubeling.machinery.objects import Object, dig, key_of, name_of, uid_of
from kubeling.scheduler.configuration.extenders import ExtenderSettings
from kubeling.scheduler.framework import PluginError
from kubeling.scheduler.plugins.default_preemption import Candidate
from kubeling.transport.client import HttpClient, Target, Unreachable

_Score = Annotated[int, msgspec.Meta(ge=-(2**24), lt=2**24)]
_USUAL_TIMEOUT = 5
_SCORE_SCALE = 10  # an extender scores from 0 to 10
_log = logging.getLogger(__name__)


@dataclass
class ExtenderResult:
    """What the extenders' filters have left of some nodes so far."""

    kept: list[Object]
    rejected: dict[str, tuple[str, bool]] = field(default_factory=dict)
    """By node: the reason, and whether it is unresolvable."""


class Extender:
    def __init__(self, settings: ExtenderSettings, http: HttpClient) -> None:
        self.settings = settings
        self._http = http

    def is_interested_in(self, pod: Object) -> bool:
        """Whether the pod uses a resource that this extender manages, or it names none."""
        managed = {each.name for each in self.settings.managed_resources}
        containers = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
        return not managed or any(
            not managed.isdisjoint(dig(container, "resources", side, default=()))
            for container in containers
            for side in ("requests", "limits")
        )

    async def filter(self, pod: Object, result: ExtenderResult) -> None:
        """Narrows the result to the nodes that this extender accepts."""
        if not (self.settings.filter_verb and result.kept):
            return
        with self._failing(quietly=self.settings.ignorable):
            body = self._about(pod, result.kept)
            reply = _fields(await self._post(self.settings.filter_verb, body))
            if reply.get("error"):
                raise PluginError(str(reply["error"]))
            rejected = {
                node: (reason, unresolvable)
                for name, unresolvable in (
                    ("failednodes", False),
                    ("failedandunresolvablenodes", True),
                )
                for node, reason in _typed(reply.get(name, {}), dict[str, str]).items()
            }
            result.kept = self._kept(reply, result.kept)
            result.rejected |= rejected

    async def prioritize(self, pod: Object, nodes: Sequence[Object]) -> dict[str, int]:
        """Weighted scores by node. As in Kubernetes, a failure only costs the extender its vote."""
        if self.settings.prioritize_verb:
            with self._failing(quietly=True):
                reply = await self._post(self.settings.prioritize_verb, self._about(pod, nodes))
                factor = self.settings.weight * _SCORE_SCALE
                return {
                    _typed(each.get("host"), str): factor * _typed(each.get("score", 0), _Score)
                    for each in map(_fields, _typed(reply or [], list[Any]))
                }
        return {}

    async def preempt(self, pod: Object, candidates: list[Candidate]) -> list[Candidate]:
        """The extender may drop nodes, and choose other victims among the pods of a node."""
        if not (self.settings.preempt_verb and candidates):
            return candidates
        by_uid = self.settings.node_cache_capable
        victims = {
            each.node: {
                "Pods": [{"UID": uid_of(v.pod)} if by_uid else v.pod for v in each.victims],
                "NumPDBViolations": each.violations,
            }
            for each in candidates
        }
        body = {
            "Pod": pod,
            "NodeNameToVictims": None if by_uid else victims,
            "NodeNameToMetaVictims": victims if by_uid else None,
        }
        with self._failing(quietly=self.settings.ignorable):
            reply = _fields(await self._post(self.settings.preempt_verb, body))
            chosen = _typed(reply.get("nodenametometavictims", {}), dict[str, Any])
            revised = [_revised(c, _fields(chosen[c.node])) for c in candidates if c.node in chosen]
            return [each for each in revised if each.victims]
        return candidates

    async def bind(self, pod: Object, node: str) -> bool:
        """Returns False if it failed and is ignorable, which leaves the binding to the caller."""
        namespace, name = key_of(pod)
        body = {"PodName": name, "PodNamespace": namespace, "PodUID": uid_of(pod), "Node": node}
        with self._failing(quietly=self.settings.ignorable):
            if error := _fields(await self._post(self.settings.bind_verb, body)).get("error"):
                raise PluginError(str(error))
            return True
        return False

    def _about(self, pod: Object, nodes: Sequence[Object]) -> Object:
        if self.settings.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": list(map(name_of, nodes))}
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None}

    def _kept(self, reply: Object, offered: list[Object]) -> list[Object]:
        if self.settings.node_cache_capable and "nodenames" in reply:
            names = _typed(reply["nodenames"], set[str])
        else:
            items = _typed(_fields(reply.get("nodes")).get("items", []), list[Any])
            names = {_typed(dig(item, "metadata", "name"), str) for item in items}
        for name in sorted(names.difference(map(name_of, offered))):
            problem = f'returned a filtered node "{name}" which is not in the input node list'
            raise PluginError(f'extender "{self.settings.url_prefix}" {problem}')
        return [node for node in offered if name_of(node) in names]

    async def _post(self, verb: str, body: Object) -> Any:
        settings = self.settings
        url = quote(f"{settings.url_prefix.rstrip('/')}/{verb}", safe="/:@[]%?&=")
        try:
            status, content = await self._http.fetch(
                "POST",
                Target(url, settings.tls, settings.tls_config.server_name or None, is_users=True),
                [("Content-Type", "application/json")],
                msgspec.json.encode(body),
                seconds=settings.http_timeout or _USUAL_TIMEOUT,
            )
            if status != 200:
                raise PluginError(f"failed {verb} with extender at URL {url}, code {status}")
            return msgspec.json.decode(content)
        except (Unreachable, msgspec.DecodeError, RecursionError) as error:
            raise PluginError(f'Post "{url}": {error}') from None

    @contextmanager
    def _failing(self, *, quietly: bool) -> Iterator[None]:
        try:
            yield
        except PluginError as error:
            if not quietly:
                raise
            _log.warning("went on without the extender at %s: %s", self.settings.url_prefix, error)


def _revised(candidate: Candidate, reply: Object) -> Candidate:
    pods = {uid_of(each.pod): each for each in candidate.pods}
    victims = _typed(reply.get("pods", []), list[Any])
    uids = [_typed(_fields(each).get("uid"), str) for each in victims]
    for uid in uids:
        if uid not in pods:
            stranger = f"pod {uid}, which is not on {candidate.node}"
            raise PluginError(f"an extender would preempt {stranger}")
    violations = _typed(reply.get("numpdbviolations", 0), int)
    return candidate._replace(victims=[pods[uid] for uid in uids], violations=violations)


def _fields(value: Any) -> Object:
    """A JSON object with its names in lower case, and without its nulls."""
    fields = _typed(value or {}, dict[str, Any])
    return {name.lower(): each for name, each in fields.items() if each is not None}


def _typed(value: Any, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise PluginError(f"an extender's reply cannot be read: {error}") from None
