"""What pip installs must run with no checkout behind it, and only the declared dependencies."""

import ast
import importlib.metadata
import os
import sys
import tomllib
import venv
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT, run

PIP = (sys.executable, "-m", "pip", "--quiet")
SOURCE = ROOT / "src" / "kubeling"
IN_PYTHON = """
import kubeling

with kubeling.Cluster(nodes=2, clock="virtual") as cluster:
    cluster.settle()
    print(len(cluster.list("nodes")), kubeling.__file__)
"""


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT)
    return next(folder.glob("kubeling-*.whl"))


def git_url(_):
    """This installs the last commit, not the files beside it."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.timeout(900)  # it downloads the dependencies
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_kubeling_rolls_out_a_deployment(tmp_path, service, monkeypatch, source):
    installed = tmp_path / "installed"
    programs = installed / ("Scripts" if os.name == "nt" else "bin")
    venv.create(installed, symlinks=os.name != "nt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    install = ("install", "--no-compile", "--constraint", ROOT / "requirements.lock")
    run(*PIP, "--python", installed, *install, source(tmp_path), timeout=600)

    nodes, location = run(programs / "python", "-c", IN_PYTHON).stdout.split(maxsplit=1)
    assert (nodes, location.startswith(str(installed))) == ("2", True)

    service.command = (programs / "kubeling",)
    assert service.up("--runtime=simulated").stdout.startswith("ready")
    service.kubectl("create", "deployment", "web", "--image=nginx:1.28", "--replicas=3")
    service.kubectl("rollout", "status", "deployment/web")
    service.kubectl("set", "image", "deployment/web", "nginx=nginx:1.29")
    service.kubectl("rollout", "status", "deployment/web")
    status = service.get("deployment", "web")["status"]
    assert (status["updatedReplicas"], status["readyReplicas"]) == (3, 3)
    assert "replicas" in service.kubectl("explain", "deployment.spec").stdout


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    files = (path for path in SOURCE.rglob("*") if "__pycache__" not in path.parts)
    wanted = {path.relative_to(SOURCE.parent).as_posix() for path in files if path.is_file()}
    with zipfile.ZipFile(wheel(tmp_path)) as archive:
        assert wanted - set(archive.namelist()) == set()


def imported_packages():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_all_that_the_source_imports_is_declared():
    """Most imports are put off until they are needed, so no single run would find a missing one."""
    texts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(Requirement(text).name) for text in texts}
    providers = importlib.metadata.packages_distributions()
    of_pywin32 = "pywintypes win32api win32con win32event win32file win32job win32security winerror"
    providers |= dict.fromkeys(of_pywin32.split(), ("pywin32",))  # it is installed on Windows only
    undeclared = {
        name
        for name in set(imported_packages()) - sys.stdlib_module_names
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
    # Only pytest loads the plugin, and only a type checker imports _typeshed.
    assert undeclared - {"kubeling", "pytest", "pluggy", "_typeshed"} == set()
