"""Python environments other than `.venv`, each with this checkout installed for editing."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.programs import ROOT
from tests.support.systems import (
    LOCK,
    PROJECT,
    built,
    conda_packages,
    no_newer_than_the_lock,
    uv,
)


def environment(name, python, requirements):
    """The Python of an environment. `requirements(folder)` gives the arguments of `pip install`."""

    def build(folder):
        uv("venv", "--python", python, folder)
        uv("pip", "install", "--python", folder, "--only-binary=:all:", *requirements(folder))
        uv("pip", "install", "--python", folder, "--no-deps", "--editable", ROOT)

    return built(name, build, PROJECT, LOCK, Path(__file__), str(ROOT), str(python)) / "bin/python"


def lower_bounds():
    """Each dependency, pinned to the oldest version that `pyproject.toml` allows."""
    pins = {}
    for text in tomllib.loads(PROJECT.read_text())["project"]["dependencies"]:
        wanted = Requirement(text)
        if wanted.marker is None or wanted.marker.evaluate():
            bounds = [each.version for each in wanted.specifier if each.operator == ">="]
            assert bounds, f"{wanted.name} needs a lower bound, so that it can be tested"
            pins[wanted.name] = bounds[0]
    return pins


def oldest_dependencies():
    def requirements(folder):
        pins = [f"{name}=={version}" for name, version in lower_bounds().items()]
        return *pins, "-r", PROJECT, "--extra=dev", "-c", no_newer_than_the_lock(folder)

    return environment("oldest-dependencies", sys.executable, requirements)


def newest_python():
    return environment("newest-python", conda_packages("python") / "python", lambda _: ("-r", LOCK))


def old_pytest(pytest_version, pluggy_version):
    def requirements(folder):
        pins = f"pytest=={pytest_version}", f"pluggy=={pluggy_version}"
        return *pins, "-r", PROJECT, "-c", no_newer_than_the_lock(folder)

    return environment(f"pytest-{pytest_version}", sys.executable, requirements)
