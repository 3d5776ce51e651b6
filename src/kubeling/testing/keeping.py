"""`--kubeling-keep`: stops at a failed test, while its cluster is still there to be looked at.

A cluster lives in the process that runs the test, with its local code and beside the test's other
fixtures. So that process waits before it tears them down. It may have no terminal: under
pytest-xdist it never has. So the notice travels in the report to whichever process prints, and the
sign to go on is that a file is deleted. The wait has a limit, in case nobody is watching.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from kubeling.embedded.cluster import Cluster

_NOTICE = "kubeling_kept"
"""An attribute of a report. pytest-xdist carries along whichever it finds."""
_USUAL_SECONDS, _PAUSE_SECONDS = 600, 0.1


class Keeper:
    """A pytest plugin."""

    def __init__(
        self, config: pytest.Config, clusters_of: Callable[[pytest.Item], Mapping[str, Cluster]]
    ) -> None:
        self._config, self._clusters_of = config, clusters_of
        seconds: float | None = config.getoption("kubeling_keep_for")
        self._seconds = _USUAL_SECONDS if seconds is None else seconds
        self._kubeconfigs: list[Path] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Result[pytest.TestReport], None]:
        """As the outermost wrapper, it sees a report after any other has made a skip of it."""
        outcome = yield
        self._kubeconfigs = []
        if outcome.excinfo or not call.excinfo or not outcome.get_result().failed:
            return
        from kubeling.assembly.private_files import write_private

        lines = []
        for name, cluster in self._clusters_of(item).items():
            # A copy, since later tests may need the cluster's own.
            copy = cluster.kubeconfig.with_name("kept-kubeconfig")
            write_private(copy, cluster.kubeconfig.read_bytes())
            self._kubeconfigs.append(copy)
            lines += [f"The cluster {name} is kept:", f'  kubectl --kubeconfig "{copy}" get all']
        if lines:
            failure = f"{item.nodeid} failed: {call.excinfo.exconly()}"
            ending = (
                f"Delete that file to go on, or press Ctrl-C to stop. At most {self._seconds:g} s."
            )
            setattr(outcome.get_result(), _NOTICE, "\n".join([failure, *lines, ending]))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and (notice := getattr(report, _NOTICE, "")):
            # One by one, since pytest escapes all of a text that the output's code page cannot
            # spell, its line breaks and the backslashes of a path too.
            for line in ("", *notice.split("\n")):
                terminal.write(line)
                terminal.write("\n", flush=True)

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self) -> None:
        """This is where a debugger would stop, so pytest-timeout has stopped its timer."""
        kubeconfigs, self._kubeconfigs = self._kubeconfigs, []
        deadline = time.monotonic() + self._seconds
        while kubeconfigs and all(map(Path.exists, kubeconfigs)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        for path in kubeconfigs:
            path.unlink(missing_ok=True)
