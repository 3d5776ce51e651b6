"""The controllers that look after every resource follow custom ones as they come and go."""

import pytest

from kubeling.machinery.objects import controller_reference
from tests.support.custom import definition, version

GROUP = "example.com"
WIDGET = {"apiVersion": f"{GROUP}/v1", "kind": "Widget", "metadata": {"name": "one"}}


def config_map(name, owner=None):
    owners = {"ownerReferences": [controller_reference(owner)]} if owner else {}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **owners}}


def has_dependent(cluster):
    cluster.settle()
    return any(each["metadata"]["name"] == "dependent" for each in cluster.list("configmaps"))


@pytest.fixture
def widget(cluster):
    cluster.apply([definition(GROUP, version("v1"), version("v2"), scope="Namespaced"), WIDGET])
    return cluster.get("widgets", "one")


def test_dependents_go_with_the_definition_of_their_owner(cluster, widget):
    cluster.apply(config_map("dependent", widget))
    assert has_dependent(cluster)
    cluster.delete("crd", f"widgets.{GROUP}")
    assert not has_dependent(cluster)


def test_dependents_stay_while_their_owner_is_merely_not_served(cluster, widget):
    cluster.apply(config_map("dependent", widget))
    for served in ([], ["v1"], ["v2"]):
        versions = [version(name, served=name in served) for name in ("v1", "v2")]
        cluster.apply(definition(GROUP, *versions, scope="Namespaced"))
        assert has_dependent(cluster)
    cluster.delete("widgets", "one")
    assert not has_dependent(cluster)


def test_dependents_are_collected_only_once_their_owners_version_is_served(cluster, widget):
    cluster.apply(config_map("dependent", widget | {"apiVersion": f"{GROUP}/v2"}))
    cluster.apply(definition(GROUP, version("v1"), version("v2", served=False), scope="Namespaced"))
    assert has_dependent(cluster)
    cluster.delete("widgets", "one")
    assert has_dependent(cluster)
    cluster.apply(definition(GROUP, version("v1"), version("v2"), scope="Namespaced"))
    assert not has_dependent(cluster)


def test_an_owner_is_found_missing_once_its_kind_is_served(cluster):
    cluster.apply(config_map("dependent", WIDGET | {"metadata": {"name": "one", "uid": "1"}}))
    assert has_dependent(cluster)
    cluster.apply(definition(GROUP, scope="Namespaced"))
    assert not has_dependent(cluster)


def test_a_custom_object_in_an_older_version_loses_a_dead_owner(cluster, widget):
    cluster.apply([config_map("a"), config_map("b")])
    owners = [controller_reference(cluster.get("configmaps", name)) for name in "ab"]
    owners[0]["controller"] = False
    cluster.apply(WIDGET | {"metadata": {"name": "one", "ownerReferences": owners}})
    cluster.delete("configmaps", "a")
    cluster.settle()
    assert cluster.get("widgets", "one")["metadata"]["ownerReferences"] == owners[1:]


def test_a_fork_serves_custom_objects_and_empties_namespaces_of_them(cluster, widget):
    team = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}
    cluster.apply([team, WIDGET], namespace="team")
    with cluster.fork() as fork:
        fork.delete("namespaces", "team")
        fork.settle()
        assert fork.list("widgets", namespace="team") == []
        assert fork.get("widgets", "one") == widget
    assert len(cluster.list("widgets", namespace="team")) == 1
