import os
from pathlib import Path

import pytest

from kubeling import Cluster
from tests.support.objects import is_ready, names
from tests.support.programs import program, run

CHART = Path(__file__).with_name("chart")


@pytest.mark.parametrize("server_side", ["true", "false"])
def test_a_chart_is_installed_upgraded_rolled_back_and_uninstalled(tmp_path, server_side):
    def helm(*arguments):
        environment = os.environ | {"HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
        run(program("helm"), *arguments, "--wait", "--timeout=90s", env=environment)
        cluster.settle()

    def state():
        images = [p["spec"]["containers"][0]["image"] for p in cluster.list("pods") if is_ready(p)]
        greetings = [widget["spec"]["greeting"] for widget in cluster.list("widgets")]
        return images, greetings, names(cluster.list("ingresses"))

    with Cluster(nodes=2) as cluster:
        helm("install", "shop", CHART, f"--server-side={server_side}")
        assert state() == (["app:1"] * 2, ["hello"], ["shop"])
        helm("upgrade", "shop", CHART, "--set=image=app:2,greeting=hi,ingress=false")
        assert state() == (["app:2"] * 2, ["hi"], [])
        helm("rollback", "shop", "1")
        assert state() == (["app:1"] * 2, ["hello"], ["shop"])
        helm("uninstall", "shop")
        assert state() == ([], [], [])
        assert names(cluster.list("services")) == ["kubernetes"]
