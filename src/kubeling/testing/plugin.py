"""The `kube_cluster` fixture. Every pytest run imports this, so it imports little itself.

It must also load in whatever pytest the user has. So its annotations are never evaluated,
and its hooks are wrappers in the style that pluggy knew before 1.1.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from kubeling.embedded.cluster import Cluster

_CONNECT = "--kubeling-connect"
_fixtures_clusters: dict[object, Cluster] = {}
"""By test. pytest lists a fixture among a test's only if those that come before it succeed."""


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    _spare_our_asserts(pluginmanager)
    group = parser.getgroup("kubeling")
    group.addoption(
        _CONNECT,
        metavar="FILE",
        help="run each kube_cluster test on the cluster of this kubeconfig, in a new namespace",
    )
    group.addoption(
        "--kubeling-cleanup-timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long to wait there until a test's objects are gone (default: 60)",
    )
    group.addoption(
        "--kubeling-keep",
        action="store_true",
        help="wait at each failed test, and keep its cluster to look at with kubectl",
    )
    group.addoption(
        "--kubeling-keep-for",
        type=float,
        metavar="SECONDS",
        help="as --kubeling-keep, which waits for 600 seconds at most",
    )


def _spare_our_asserts(pluginmanager: pytest.PytestPluginManager) -> None:
    """Keeps pytest from rewriting the asserts of all our modules, which takes seconds.

    pytest does that to every package that has a plugin. It has no public way to opt out, so this
    does nothing if the private one changes.
    """
    hook = getattr(pluginmanager, "rewrite_hook", None)
    if isinstance(packages := getattr(hook, "_must_rewrite", None), set):
        packages.discard("kubeling")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, None]:
    """Starts over with `--kubeling-connect=FILE`, if the command line has a space there.

    pytest seeks a project's settings before it knows any plugin's options. So it has taken FILE for
    a test, has looked in `~/.kube`, and would silently go on without them.
    """
    words = list(early_config.invocation_params.args)
    is_whole_program = words == sys.argv[1:]  # a caller of `pytest.main` expects it to return
    if _CONNECT in words[:-1] and is_whole_program:
        at = words.index(_CONNECT)
        words[at : at + 2] = [f"{_CONNECT}={words[at + 1]}"]
        sys.exit(pytest.main(words))
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kube_cluster(nodes=1, clock='real', ...): the arguments of the kube_cluster fixture's "
        "kubeling.Cluster",
    )
    if (kubeconfig := _named_kubeconfig(config)) and not kubeconfig.is_file():
        given = config.getoption("kubeling_connect")
        raise pytest.UsageError(f"--kubeling-connect takes a kubeconfig, and {given!r} is no file")
    if config.getoption("kubeling_keep") or config.getoption("kubeling_keep_for") is not None:
        from kubeling.testing.keeping import Keeper

        config.pluginmanager.register(Keeper(config, _clusters_of))


def _named_kubeconfig(config: pytest.Config) -> Path | None:
    """Only the option names a cluster. `$KUBECONFIG` may well lead to production."""
    given: str | None = config.getoption("kubeling_connect")
    if given is None:
        return None
    return config.invocation_params.dir / Path(given).expanduser()  # a test may change folders


@pytest.fixture
def kube_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A Kubernetes cluster of this test's own. The marker of the same name gives its arguments.

    With --kubeling-connect, it is a namespace of this test's own on that cluster.
    """
    from kubeling.embedded.cluster import Cluster

    options = {}
    for marker in reversed(list(request.node.iter_markers("kube_cluster"))):  # the nearest wins
        if marker.args:
            pytest.fail("the kube_cluster marker takes keywords, such as nodes=3", pytrace=False)
        options.update(marker.kwargs)
    if kubeconfig := _named_kubeconfig(request.config):
        from kubeling.testing.connecting import connect

        cluster = connect(kubeconfig, options, request.config.getoption("kubeling_cleanup_timeout"))
    else:
        cluster = Cluster(**options)
    with cluster:
        _fixtures_clusters[request.node] = cluster
        yield cluster
        del _fixtures_clusters[request.node]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Result[pytest.TestReport], None]:
    """Skips a test that needs simulation, and adds its clusters' diagnoses to any other failure."""
    outcome = yield
    if outcome.excinfo:  # another plugin's error, which pluggy passes on by itself
        return
    report = outcome.get_result()
    if call.excinfo and (reason := _lacking_simulation(call.excinfo.value)):
        path, line, _ = item.reportinfo()
        report.outcome, report.longrepr = "skipped", (str(path), (line or 0) + 1, reason)
        vars(report).pop("wasxfail", None)
    elif report.failed:
        for name, cluster in _clusters_of(item).items():
            report.sections.append((f"Kubernetes cluster {name}", cluster.diagnose()))


def _lacking_simulation(error: BaseException) -> str:
    """Why the test cannot run here, if that is all that the error says."""
    if isinstance(error, BaseExceptionGroup):
        reasons = list(map(_lacking_simulation, error.exceptions))
        return reasons[0] if all(reasons) else ""
    module = sys.modules.get("kubeling.control.needs_simulation")
    return str(error) if module and isinstance(error, module.NeedsSimulation) else ""


def _clusters_of(item: pytest.Item) -> dict[str, Cluster]:
    """Each open `Cluster` among a test's fixtures, once, by the name of a fixture that gave it.

    If the module has not been imported, there can be no cluster, and so it stays unimported.
    """
    if not (embedded := sys.modules.get("kubeling.embedded.cluster")):
        return {}
    fixtures = [
        ("kube_cluster", _fixtures_clusters.get(item)),
        *getattr(item, "funcargs", {}).items(),
    ]
    found: dict[str, Cluster] = {}
    for name, value in fixtures:
        if isinstance(value, embedded.Cluster) and not value.closed and value not in found.values():
            found[name] = value
    return found
