"""Drives an `e2e.test` binary. Each test has a process of its own, so no ginkgo is needed."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tests.support.programs import program, run

_TEST = "[It] "  # begins the name of a test, and not that of a step of the suite
_ALONE = re.compile(r"\[(Serial|Disruptive)\]")


class Outcome(NamedTuple):
    title: str
    seconds: float
    failure: str | None


def titles(binary, focus):
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--ginkgo.dry-run", f"--ginkgo.focus={focus}", f"--report-dir={folder}")
        run(binary, *flags, timeout=600)
        names = [case.get("name") for case in _cases_in(Path(folder))]
    return sorted({name.removeprefix(_TEST) for name in names if name.startswith(_TEST)})


def images(binary):
    return run(binary, "--list-images").stdout.split()


class Suite:
    """Runs on `machine`, and leaves the log of each test in `folder`."""

    def __init__(self, binary, machine, folder, minutes):
        self._folder, self._minutes, self._processes = folder, minutes, set()
        self._command = (
            *machine.prefix,
            binary,
            f"--kubeconfig={machine.kubeconfig}",
            f"--kubectl-path={program('kubectl')}",
            f"--ginkgo.timeout={minutes}m",
            "--ginkgo.no-color",
            "--ginkgo.v",
            "--provider=skeleton",
        )

    def outcomes(self, titles, workers):
        """Those that need the cluster to themselves come last."""
        alone = [title for title in titles if _ALONE.search(title)]
        # A slow test that began last would leave the other workers idle.
        shared = sorted((t for t in titles if t not in alone), key=lambda t: "[Slow]" not in t)
        yield from self._run_all(shared, workers)
        yield from self._run_all(alone, 1)

    def _run_all(self, titles, workers):
        with ThreadPoolExecutor(workers) as pool:
            try:
                for future in as_completed([pool.submit(self._run, title) for title in titles]):
                    yield future.result()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                for process in list(self._processes):
                    process.kill()

    def _run(self, title):
        name = "-".join(re.findall("[A-Za-z0-9]+", title))[:240]
        log, began = self._folder / f"{name}.log", time.monotonic()
        with tempfile.TemporaryDirectory() as reports, log.open("w") as output:
            command = (*self._command, f"--report-dir={reports}", f"--ginkgo.focus={_only(title)}")
            # What kubectl has cached of another cluster, or for another test, would mislead it.
            environment = os.environ | {"KUBECACHEDIR": reports}
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
            self._processes.add(process)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(60 * (self._minutes + 2))
            process.kill()
            code = process.wait()
            self._processes.remove(process)
            failure = _failure(_cases_in(Path(reports)), title, code)
        return Outcome(title, time.monotonic() - began, failure and f"{failure}\nSee {log.name}")


def _only(title):
    """Go takes a backslash before punctuation only, so `re.escape` will not do."""
    return " " + re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", title) + " *$"


def _cases_in(folder):
    """Those that were not skipped."""
    reports = map(ElementTree.parse, folder.glob("junit*.xml"))
    return [c for report in reports for c in report.iter("testcase") if c.find("skipped") is None]


def _failure(cases, title, code):
    for case in cases:
        for fault in (*case.iter("failure"), *case.iter("error")):
            return fault.text or fault.get("message") or "failed"
    if code:
        return f"e2e.test ended with status {code}"
    return None if any(case.get("name") == _TEST + title for case in cases) else "skipped"


def write_junit(path, outcomes):
    failures = sum(1 for outcome in outcomes if outcome.failure)
    counts = {"tests": str(len(outcomes)), "failures": str(failures)}
    suite = ElementTree.Element("testsuite", counts, name="Kubernetes e2e suite")
    for title, seconds, failure in outcomes:
        case = ElementTree.SubElement(suite, "testcase", name=title, time=f"{seconds:.1f}")
        if failure:
            ElementTree.SubElement(case, "failure").text = failure
    ElementTree.ElementTree(suite).write(path, encoding="utf-8", xml_declaration=True)
