"""The controller that the package's docstring shows is run as it stands."""

import re
from collections import OrderedDict
from textwrap import dedent

from kubeling import Cluster, reconcile
from kubeling.assembly import components
from kubeling.client import identity
from kubeling.control import snapshots
from kubeling.controllers.catalog import ControllerEntry
from kubeling.machinery import objects, resources
from kubeling.reconcile import controller, plan
from tests.support.objects import named, names


def test_the_example_keeps_a_config_map_in_every_namespace(monkeypatch):
    source = re.search(r"^    class .*?(?=^\S)", reconcile.__doc__, re.M | re.S)[0]
    scope = vars(objects) | vars(resources) | vars(controller) | vars(plan) | vars(identity)
    exec(dedent(source), scope)
    welcome = scope["WelcomeController"]
    entry = ControllerEntry(welcome.name, {}, lambda context: welcome(context.manager))
    monkeypatch.setattr(components, "ALL_CONTROLLERS", [*components.ALL_CONTROLLERS, entry])
    monkeypatch.setattr(snapshots, "_bootstraps", OrderedDict())
    with Cluster(nodes=0, clock="virtual", seed=1) as cluster:
        cluster.apply(resources.NAMESPACES.type_meta | named("team"))
        cluster.delete("configmap", "welcome", namespace="team")
        assert "welcome" in names(cluster.list("configmaps", namespace="team"))
        cluster.delete("namespace", "team")
        assert "team" not in names(cluster.list("namespaces"))
