"""`pip install` must need no compiler, on any system that the docs name.

pip takes the newest version that is allowed, even if only its source package fits the machine.
That some version has a wheel therefore proves nothing. So each system is resolved twice, as pip
does it and with wheels alone, and both must give the same versions. uv resolves, since pip's
`--platform` still evaluates markers for the machine that it runs on.
"""

import os

import pytest

from tests.support.systems import PROJECT, no_newer_than_the_lock, uv

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
OLDEST_MACOS = "13.0"
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
]


def picked(platform, python, *inputs):
    command = ("pip", "compile", "--no-header", "--no-annotate")
    target = (f"--python-platform={platform}", f"--python-version={python}")
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    return set(uv(*command, *target, *inputs, env=environment).stdout.split())


def compiled(platform, python, *inputs):
    """What pip would build from source."""
    return picked(platform, python, *inputs) - picked(
        platform, python, "--only-binary=:all:", *inputs
    )


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_todays_releases_have_wheels(platform, python):
    assert compiled(platform, python, PROJECT) == set()


@pytest.mark.short
def test_the_releases_up_to_the_lock_have_wheels_for_intel_macs(tmp_path):
    """This fails for a change of ours alone, never for somebody's new release."""
    inputs = (PROJECT, "--constraints", no_newer_than_the_lock(tmp_path))
    assert compiled("x86_64-apple-darwin", PYTHONS[-1], *inputs) == set()


def test_a_newest_version_without_a_wheel_is_noticed(tmp_path):
    (tmp_path / "wanted.txt").write_text("cryptography>=48,<=49\ngoogle-re2<=1.1.20261208")
    found = compiled("x86_64-apple-darwin", "3.11", tmp_path / "wanted.txt")
    assert found == {"cryptography==49.0.0", "google-re2==1.1.20261208"}
