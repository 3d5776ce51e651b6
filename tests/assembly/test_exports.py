"""The names that are imported only when they are asked for."""

import pytest
from click.testing import CliRunner

import kubeling
from kubeling.cli.main import main


@pytest.mark.parametrize("name", kubeling.__all__)
def test_each_public_name_gives_its_class(name):
    assert getattr(kubeling, name).__name__ == name


def test_no_other_name_is_public():
    assert not hasattr(kubeling, "Unauthorized")


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_can_be_loaded(name):
    assert CliRunner().invoke(main, [name, "--help"]).output.startswith(f"Usage: main {name}")


def test_an_unknown_command_is_refused():
    assert "No such command 'bakup'" in CliRunner().invoke(main, ["bakup"]).output
