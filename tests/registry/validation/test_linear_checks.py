"""Checks of one list against itself, or against another, take work in proportion to its length."""

import sys

import pytest

from kubeling.registry.kinds.pod.kind import POD
from kubeling.registry.validation.checks import Field


class Text(str):
    """Counts comparisons, which a search of a list makes out of the tracer's sight."""

    compared = 0
    __hash__ = str.__hash__

    def __eq__(self, other):
        Text.compared += 1
        return str.__eq__(self, other)


def pod(annotations=None, **spec):
    metadata = {"name": "p"} | ({"annotations": annotations} if annotations else {})
    return {"metadata": metadata, "spec": {"containers": containers(["c"])} | spec}


def containers(names, **fields):
    return [{"name": name, "image": "i", **fields} for name in names]


def claims(names):
    declared = [{"name": name, "resourceClaimName": "a"} for name in names]
    used = {"claims": [{"name": name} for name in names]}
    return pod(resourceClaims=declared, containers=containers(["c"], resources=used))


def devices(names):
    uses = {
        "volumeMounts": [{"name": "m", "mountPath": f"/m/{name}"} for name in names],
        "volumeDevices": [{"name": name, "devicePath": f"/d/{name}"} for name in names],
    }
    volumes = [{"name": n, "persistentVolumeClaim": {"claimName": "a"}} for n in ("m", *names)]
    return pod(volumes=volumes, containers=containers(["c"], **uses))


def label_keys(names):
    term = {"topologyKey": "a", "labelSelector": {}, "matchLabelKeys": names}
    term["mismatchLabelKeys"] = [f"not-{name}" for name in names]
    return pod(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})


def profiles(names):
    notes = {f"container.apparmor.security.beta.kubernetes.io/{n}": "unconfined" for n in names}
    return pod(notes, containers=containers(names))


def work_of_validating(obj):
    def counting(value):
        if isinstance(value, dict):
            return {key: counting(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(counting, value))
        return Text(value) if isinstance(value, str) else value

    root = Field(counting(POD.with_defaults(POD.decode(obj, None)[0], None)))
    calls, Text.compared = [], 0
    sys.setprofile(lambda *_: calls.append(1))
    try:
        POD.validate(root)
    finally:
        sys.setprofile(None)
    assert root.found == []
    return len(calls) + Text.compared


@pytest.mark.parametrize("make", [claims, devices, label_keys, profiles])
def test_four_times_the_items_take_no_more_than_five_times_the_work(make):
    few, many = (work_of_validating(make([f"n{n}" for n in range(size)])) for size in (150, 600))
    assert many < 5 * few
