"""Spreads endpoints over EndpointSlices, with as few writes as it can.

Every write goes to every node, so a slice that is not full is cheaper than a second write. An
endpoint stays in the slice that has it. New ones first fill the slices that must be written anyway.
The rest go together into the fullest slice that has room for them all, or else into a new one.

Upstream: `reconcileByPortMapping`, in staging/src/k8s.io/endpointslice/reconciler.go.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubeling.controllers.endpoints.backends import Port
from kubeling.controllers.endpoints.stamps import Stamp
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_reference,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    text_at,
    uid_of,
)
from kubeling.machinery.resources import ENDPOINT_SLICES
from kubeling.reconcile.plan import Create, Delete, Step, Update

SERVICE_LABEL = "kubernetes.io/service-name"
MANAGER_LABEL = "endpointslice.kubernetes.io/managed-by"


class SliceShape(NamedTuple):
    """What all the endpoints of one slice have in common."""

    family: str
    ports: tuple[Port, ...] = ()

    @classmethod
    def of(cls, slice_: Object) -> "SliceShape":
        return cls(slice_["addressType"], tuple(map(Port.of, slice_["ports"] or ())))


@dataclass
class SliceDraft:
    """A slice as it is to be."""

    shape: SliceShape
    endpoints: list[Object]
    stored: Object | None = None
    is_placeholder: bool = False

    def differs(self) -> bool:
        if self.stored is None or SliceShape.of(self.stored) != self.shape:
            return True
        return endpoints_of(self.stored) != self.endpoints

    def content(self) -> Object:
        return {
            "addressType": self.shape.family,
            "endpoints": self.endpoints or None,
            "ports": [port.wire_form() for port in self.shape.ports] or None,
        }


def endpoints_of(slice_: Object) -> list[Object]:
    return slice_["endpoints"] or []


def target_of(endpoint: Object) -> str:
    return text_at(endpoint, "targetRef", "name")


def service_of(slice_: Object, manager: str) -> list[Key]:
    """The key of the slice's Service, in a list that is empty if another manages the slice."""
    labels = labels_of(slice_)
    ours = labels.get(MANAGER_LABEL) == manager and labels.get(SERVICE_LABEL)
    return [(namespace_of(slice_), labels[SERVICE_LABEL])] if ours else []


def is_owned(slice_: Object, owner: Object) -> bool:
    return any(reference["uid"] == uid_of(owner) for reference in owners_of(slice_))


def pack(
    wanted: Iterable[tuple[SliceShape, Object]],
    slices: Sequence[Object],
    limit: int,
    others: Sequence[Object] = (),
) -> list[SliceDraft]:
    """Drafts in which `slices` hold what is wanted and no more. `others` may only be added to."""
    unplaced: dict[SliceShape, dict[Hashable, Object]] = {}
    for shape, endpoint in wanted:
        unplaced.setdefault(shape, {})[_identity(endpoint)] = endpoint
    drafts = [_kept(each, unplaced.get(SliceShape.of(each), {})) for each in slices]
    for shape, rest in unplaced.items():
        if rest:
            _place(shape, list(rest.values()), drafts, others, limit)
    return drafts


def _identity(endpoint: Object) -> Hashable:
    return target_of(endpoint), *endpoint["addresses"]


def _kept(slice_: Object, unplaced: dict[Hashable, Object]) -> SliceDraft:
    pairs = ((old, unplaced.pop(_identity(old), None)) for old in endpoints_of(slice_))
    kept = [old if old == new else new for old, new in pairs if new]
    return SliceDraft(SliceShape.of(slice_), kept, slice_)


def _place(
    shape: SliceShape,
    rest: list[Object],
    drafts: list[SliceDraft],
    others: Sequence[Object],
    limit: int,
) -> None:
    alike = [draft for draft in drafts if draft.shape == shape and draft.endpoints]
    for draft in sorted(filter(SliceDraft.differs, alike), key=lambda d: -len(d.endpoints)):
        room = max(0, limit - len(draft.endpoints))
        draft.endpoints, rest = draft.endpoints + rest[:room], rest[room:]
    for start in range(0, len(rest), limit):
        batch = rest[start : start + limit]
        most = limit - len(batch)
        roomy = [draft for draft in alike if len(draft.endpoints) <= most] + [
            SliceDraft(shape, endpoints_of(each), each)
            for each in others
            if len(endpoints_of(each)) <= most and SliceShape.of(each) == shape
        ]
        draft = max(roomy, key=lambda d: len(d.endpoints)) if roomy else vacant(drafts, shape)
        draft.endpoints = draft.endpoints + batch
        if not any(draft is each for each in drafts):
            drafts.append(draft)


def vacant(drafts: list[SliceDraft], shape: SliceShape) -> SliceDraft:
    """An empty draft of this shape. A slice that would be deleted is used again if it can be."""
    for draft in drafts:
        if not draft.endpoints and draft.shape.family == shape.family:
            draft.shape = shape
            return draft
    drafts.append(SliceDraft(shape, []))
    return drafts[-1]


def writes(drafts: Sequence[SliceDraft], owner: Object, stamp: Stamp) -> list[Step]:
    """The steps that store the drafts. Deletions come last, so that no endpoint is missing."""
    steps: list[Step] = []
    deletions: list[Step] = []
    for draft in drafts:
        stored = draft.stored
        if not draft.endpoints and not draft.is_placeholder:
            deletions += [Delete(ENDPOINT_SLICES, stored)] if stored else []
        elif stored and (draft.differs() or not stamp.is_on(stored)):
            steps.append(Update(ENDPOINT_SLICES, stamp.put_on(stored) | draft.content()))
        elif not stored and not is_terminating(owner):
            steps.append(Create(ENDPOINT_SLICES, stamp.put_on(_new(owner)) | draft.content()))
    return steps + deletions


def _new(owner: Object) -> Object:
    meta = {"generateName": f"{name_of(owner)}-", "namespace": namespace_of(owner)}
    owners = [controller_reference(owner)]
    return ENDPOINT_SLICES.type_meta | {"metadata": meta | {"ownerReferences": owners}}
