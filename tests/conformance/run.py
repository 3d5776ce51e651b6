"""Runs Kubernetes' end-to-end tests on two containerd nodes that have no way out.

The nodes get the image archives in the folder that E2E_IMAGES names. Without it, skopeo copies the
images of the conformance tests from their registry.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.conformance import suite
from tests.support.machines import real_cluster
from tests.support.programs import program, run

# The binary also lists images that are private, huge or for Windows.
NEEDED_IMAGE = re.compile(
    r"registry\.k8s\.io/(e2e-test-images/)?(agnhost|busybox|etcd|httpd|jessie-dnsutils|nautilus"
    r"|nginx|nonewprivs|pause|sample-apiserver):.+"
)


def main():
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    found = suite.titles(options.binary, options.focus)
    if not (titles := [each for each in found if not (options.skip and options.skip.search(each))]):
        sys.exit(f"no test matches {options.focus}")
    options.results.mkdir(parents=True, exist_ok=True)
    outcomes = {title: suite.Outcome(title, 0, "not run") for title in titles}
    try:
        with contextlib.suppress(KeyboardInterrupt):
            run_on_new_cluster(options, outcomes)
    finally:
        suite.write_junit(options.results / "junit.xml", outcomes.values())
    failed = sum(1 for outcome in outcomes.values() if outcome.failure)
    print(f"JUnit and logs are in {options.results}")
    print(f"{len(outcomes) - failed} passed, {failed} failed")
    sys.exit(1 if failed else 0)


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/conformance", description=__doc__)
    add = parser.add_argument
    add("binary", metavar="E2E_TEST", type=lambda text: Path(text).resolve())
    add("focus", metavar="FOCUS", nargs="?", default=r"\[Conformance\]", help="a pattern of titles")
    add("--skip", type=pattern, help="a pattern of titles to leave out")
    add("--workers", type=int, default=16, help="tests that run at once (16)")
    add("--minutes", type=int, default=20, help="after which a test fails (20)")
    add("--results", type=Path, default="conformance-results", help="a folder for JUnit and logs")
    options = parser.parse_args()
    options.images = os.environ.get("E2E_IMAGES")
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program")
    if options.images and not Path(options.images).is_dir():
        parser.error(f"E2E_IMAGES is {options.images}, which is not a folder")
    if min(options.workers, options.minutes) < 1:
        parser.error("--workers and --minutes must be at least 1")
    if os.geteuid():
        parser.error("real containers need root")
    return options


def pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is no pattern: {error}") from None


def run_on_new_cluster(options, outcomes):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="conformance-")))
        stack.callback(keep_logs, folder, options.results)
        source = Path(options.images) if options.images else pull(options.binary, folder / "images")
        first, _ = stack.enter_context(real_cluster(folder, archives=sorted(source.iterdir())))
        manager = suite.Suite(options.binary, first, options.results, options.minutes)
        stream = manager.outcomes(list(outcomes), options.workers)
        for count, outcome in enumerate(stack.enter_context(contextlib.closing(stream)), 1):
            outcomes[outcome.title] = outcome
            verdict = "FAILED" if outcome.failure else "passed"
            progress = f"{count}/{len(outcomes)} {verdict} in {outcome.seconds:.0f}s"
            print(f"{progress}: {outcome.title}", flush=True)


def pull(binary, folder):
    folder.mkdir()
    for number, image in enumerate(filter(NEEDED_IMAGE.fullmatch, suite.images(binary))):
        print(f"pulling {image}", flush=True)
        archive = f"docker-archive:{folder / f'{number}.tar'}:{image}"
        run(program("skopeo"), "copy", f"docker://{image}", archive, timeout=1800)
    return folder


def keep_logs(folder, results):
    for log in folder.glob("machine-*/state/kubeling.log"):
        shutil.copy(log, results / f"{log.parents[1].name}.log")


if __name__ == "__main__":
    main()
