"""Reports in a policy's status which of its expressions do not fit the kinds that it matches.

`object.spec.replica <= 5` is valid CEL, so a ValidatingAdmissionPolicy with it is accepted, and the
typo shows only when a Deployment is refused. This controller checks each expression against the
schema of each kind that the policy names, and lists what it finds in `status.typeChecking`.

They are only warnings, since a kind may be defined or changed after the policy. A policy is checked
once for each generation, against ten kinds at most, and not for wildcards.

Upstream: `Controller`, in pkg/controller/validatingadmissionpolicystatus.
Differs: the types come from our schema table and from the definitions themselves, not from the API
server's OpenAPI document.
"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import Object, dig, filled, name_of
from kubeling.machinery.resources import ADMISSION_POLICIES, CRDS
from kubeling.machinery.schema.catalog import type_of
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Apply, Plan

if TYPE_CHECKING:
    from kubeling.cel import Type

_MOST_KINDS = 10


class AdmissionPolicyStatusController(Controller[str]):
    name = "validatingadmissionpolicy-status-controller"
    identity = controller_identity(
        "validatingadmissionpolicy-status-controller", "validatingadmissionpolicy-status"
    )

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._policies = self.watch(ADMISSION_POLICIES, lambda policy: [name_of(policy)])
        self._definitions = manager.informer(CRDS)
        self._built_in: dict[tuple[str, str], str] = {}
        manager.before_start(self._learn_kinds)

    async def _learn_kinds(self) -> None:
        self._built_in = {(r.group, r.plural): r.kind for r in await self.client.resources()}

    def plan(self, key: str, now: float) -> Plan:
        policy = self._policies.get(("", key))
        generation = dig(policy, "metadata", "generation")
        if not policy or dig(policy, "status", "observedGeneration", default=0) >= generation:
            return NOTHING_TO_DO
        checking = filled({}, expressionWarnings=list(self._warnings(policy["spec"])) or None)
        status = {"observedGeneration": generation, "typeChecking": checking}
        return Plan(
            [Apply(ADMISSION_POLICIES, policy, {"status": status}, self.identity, "status")]
        )

    def _warnings(self, spec: Object) -> Iterator[Object]:
        from kubeling import cel
        from kubeling.cel.admission import Environment

        wanted = spec.get("paramKind")
        params = wanted and self._type(wanted["apiVersion"], wanted["kind"])
        environments = {
            f"{group}/{version}, Kind={kind}": Environment(spec, type_, params or cel.DYN)
            for group, version, kind in sorted(set(self._matched(spec)))[:_MOST_KINDS]
            if (type_ := self._type(f"{group}/{version}".lstrip("/"), kind))
        }
        for index, validation in enumerate(spec.get("validations", ())):
            for field in ("expression", "messageExpression"):
                complaints = [
                    f"{kind}: {complaint}\n"
                    for kind, environment in environments.items()
                    if field in validation
                    and (complaint := environment.objection(validation[field]))
                ]
                if complaints:
                    path = f"spec.validations[{index}].{field}"
                    yield {"fieldRef": path, "warning": "\n".join(complaints)}

    def _matched(self, spec: Object) -> Iterator[tuple[str, str, str]]:
        """Wildcards and subresources name no one kind, and so drop out."""
        for rule in spec["matchConstraints"]["resourceRules"]:
            named = itertools.product(rule["apiGroups"], rule["apiVersions"], rule["resources"])
            for group, version, plural in named:
                definition = self._definitions.get(("", f"{plural}.{group}"))
                known = self._built_in.get((group, plural))
                if kind := dig(definition, "spec", "names", "kind", default=known):
                    yield group, version, kind

    def _type(self, api_version: str, kind: str) -> "Type | None":
        from kubeling import cel

        group, _, name = api_version.rpartition("/")
        for spec in (definition["spec"] for definition in self._definitions.all()):
            for version in spec["versions"]:
                if (spec["group"], version["name"], spec["names"]["kind"]) == (group, name, kind):
                    return cel.resource_type(version["schema"]["openAPIV3Schema"])
        try:
            return cel.table_type(type_of(api_version, kind))
        except KeyError:
            return None
