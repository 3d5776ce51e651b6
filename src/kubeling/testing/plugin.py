"""The `kube_cluster` fixture. Every pytest run imports this, so it imports little itself.

It must also load in whatever pytest the user has. So its annotations are never evaluated,
and its hook is a wrapper in the style that pluggy knew before 1.1.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from kubeling.embedded.cluster import Cluster


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """Keeps pytest from rewriting the asserts of all our modules, which takes seconds.

    pytest does that to every package that has a plugin. It has no public way to opt out, so this
    does nothing if the private one changes.
    """
    hook = getattr(pluginmanager, "rewrite_hook", None)
    if isinstance(packages := getattr(hook, "_must_rewrite", None), set):
        packages.discard("kubeling")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kube_cluster(nodes=1, clock='real', ...): the arguments of the kube_cluster fixture's "
        "kubeling.Cluster",
    )


@pytest.fixture
def kube_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A Kubernetes cluster of this test's own. The marker of the same name gives its arguments."""
    from kubeling.embedded.cluster import Cluster

    options = {}
    for marker in reversed(list(request.node.iter_markers("kube_cluster"))):  # the nearest wins
        if marker.args:
            pytest.fail("the kube_cluster marker takes keywords, such as nodes=3", pytrace=False)
        options.update(marker.kwargs)
    with Cluster(**options) as cluster:
        yield cluster


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, Result[pytest.TestReport], None]:
    """Adds a diagnosis of each `Cluster` among a failed test's fixtures to its report.

    If the module has not been imported, there can be no cluster, and so it stays unimported.
    """
    outcome = yield
    if outcome.excinfo:  # another plugin's error, which pluggy passes on by itself
        return
    report = outcome.get_result()
    if report.failed and (embedded := sys.modules.get("kubeling.embedded.cluster")):
        for name, value in getattr(item, "funcargs", {}).items():
            if isinstance(value, embedded.Cluster) and not value.closed:
                report.sections.append((f"Kubernetes cluster {name}", value.diagnose()))
