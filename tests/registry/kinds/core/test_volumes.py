"""PersistentVolumes and their claims."""

import pytest

from tests.support.objects import named


@pytest.fixture
def claim(api, core):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    api.post(f"{core}/persistentvolumeclaims", named("data") | {"spec": spec}).ok()
    return f"{core}/persistentvolumeclaims/data"


@pytest.fixture
def volume(api, unique):
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteMany", "ReadWriteOnce"],
        "storageClassName": unique,
        "csi": {"driver": "example.com", "volumeHandle": "one"},
    }
    api.post("/api/v1/persistentvolumes", named(unique) | {"spec": spec}).ok()
    yield f"/api/v1/persistentvolumes/{unique}"
    api.delete(f"/api/v1/persistentvolumes/{unique}")


def test_a_pending_claim_may_only_gain_a_class_and_a_volume(api, claim, row):
    assert api.patch(claim, {"spec": {"resources": {"requests": {"storage": "3Gi"}}}}).fields == {
        "spec"
    }
    api.patch(claim, {"spec": {"storageClassName": "fast", "volumeName": "absent"}}).ok()
    assert api.patch(claim, {"spec": {"storageClassName": "slow"}}).fields == {"spec"}
    assert api.patch(claim, {"spec": {"volumeName": "other"}}).fields == {"spec"}
    assert row(claim) == {
        "Name": "data",
        "Status": "Pending",
        "Volume": "absent",
        "Capacity": "0",
        "Access Modes": "",
        "StorageClass": "fast",
        "VolumeAttributesClass": "<unset>",
        "VolumeMode": "Filesystem",
    }


@pytest.mark.parametrize(
    ("field", "kept"),
    [("dataSource", False), ("dataSourceRef", True)],
)
def test_only_the_newer_source_field_may_name_any_kind(api, core, field, kept):
    source = {"apiGroup": "example.com", "kind": "Seed", "name": "first"}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    body = named("data") | {"spec": spec | {field: source}}
    created = api.post(f"{core}/persistentvolumeclaims", body, dryRun="All").ok()["spec"]
    assert created.get("dataSource") == created.get("dataSourceRef") == (source if kept else None)


def test_a_volume_keeps_its_source_but_may_gain_a_secret_for_expansion(api, volume):
    secret = {"name": "a", "namespace": "b"}
    api.patch(volume, {"spec": {"csi": {"controllerExpandSecretRef": secret}}}).ok()
    refusal = api.patch(volume, {"spec": {"csi": {"volumeHandle": "two"}}})
    assert refusal.fields == {"spec.persistentvolumesource"}


def test_a_change_of_phase_is_dated(api, volume):
    def reported(**status):
        reply = api.patch(f"{volume}/status", {"status": status}, dryRun="All")
        return reply.ok()["status"]["lastPhaseTransitionTime"]

    past = "2020-01-01T00:00:00Z"
    assert reported(phase="Failed", lastPhaseTransitionTime=past) == past
    assert reported(phase="Failed", lastPhaseTransitionTime=None) > past


def test_the_row_of_a_volume(volume, row, unique):
    shown = row(volume)
    assert shown.pop("Status") in ("Pending", "Available")
    assert shown == {
        "Name": unique,
        "Capacity": "1Gi",
        "Access Modes": "RWO,RWX",
        "Reclaim Policy": "Retain",
        "Claim": "",
        "StorageClass": unique,
        "VolumeAttributesClass": "<unset>",
        "Reason": "",
        "VolumeMode": "Filesystem",
    }
