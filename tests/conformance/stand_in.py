"""Stands in for `e2e.test`, or for skopeo. Its tests look at the cluster that they are given."""

import argparse
import fcntl
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support.images import docker_archive

IMAGE = "registry.k8s.io/e2e-test-images/busybox:1"


def said(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def has_two_nodes_and_no_way_out(options):
    kubectl = (options.kubectl_path, f"--kubeconfig={options.kubeconfig}")
    cache = f"--cache-dir={options.report_dir}"
    nodes = json.loads(said(*kubectl, cache, "get", "nodes", "--output=json"))["items"]
    return len(nodes) == 2 and not said("ip", "route", "show", "default")


def has_the_image(options):
    state = Path(options.kubeconfig).parent
    return IMAGE in said(sys.executable, "-m", "kubeling", "images", "list", "--state-dir", state)


TESTS = {
    "has two nodes (and no way out) [Conformance]": has_two_nodes_and_no_way_out,
    "has the image [Serial] [Conformance]": has_the_image,
    "fails [Conformance]": lambda _: False,
    "skips itself [Conformance]": lambda _: None,
    "crashes [Conformance]": lambda _: os._exit(2),
    "lacks the label": lambda _: False,
}


def verdict(title, options):
    if not re.search(getattr(options, "ginkgo.focus"), f"Kubernetes e2e suite {title}"):
        return None
    if "--ginkgo.dry-run" in sys.argv:
        return True
    with open(options.kubeconfig) as shared:  # raises if a serial test has company
        fcntl.flock(shared, fcntl.LOCK_NB | (fcntl.LOCK_EX if "Serial" in title else fcntl.LOCK_SH))
        return TESTS[title](options)


def run_tests():
    parser = argparse.ArgumentParser()
    for flag in ("--kubeconfig", "--kubectl-path", "--report-dir", "--ginkgo.focus"):
        parser.add_argument(flag)
    options, _ = parser.parse_known_args()
    report = ElementTree.Element("testsuite")
    ElementTree.SubElement(report, "testcase", name="[SynchronizedBeforeSuite]")
    for title in TESTS:
        case = ElementTree.SubElement(report, "testcase", name=f"[It] {title}")
        if not (passed := verdict(title, options)):
            ElementTree.SubElement(case, "skipped" if passed is None else "failure").text = "no"
    ElementTree.ElementTree(report).write(Path(options.report_dir, "junit_01.xml"))


def main():
    match sys.argv[1:]:
        case ["--list-images"]:
            print(IMAGE, "example.invalid/private:1", sep="\n")
        case ["copy", source, target]:
            assert source == f"docker://{IMAGE}"
            _, path, name = target.split(":", 2)
            Path(path).write_bytes(docker_archive(name))
        case _:
            run_tests()
