import sys

import pytest

from kubeling.system.shell import export, quote
from tests.support.programs import run

PATH = r"C:\Users\O'Neil & $co"


@pytest.mark.parametrize(
    ("shell", "quoted", "exported"),
    [
        ("sh", r"""'C:\Users\O'"'"'Neil & $co'""", r"""export A='C:\Users\O'"'"'Neil & $co'"""),
        ("powershell", r"'C:\Users\O''Neil & $co'", r"$env:A = 'C:\Users\O''Neil & $co'"),
        ("cmd", f'"{PATH}"', f'set "A={PATH}"'),
    ],
)
def test_a_path_stays_one_word_in_each_shell(shell, quoted, exported):
    assert (quote(PATH, shell), export("A", PATH, shell)) == (quoted, exported)


@pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")
def test_the_shell_is_the_one_that_ran_the_command(tmp_path):
    (tmp_path / "hint.py").write_text(
        "from kubeling.system import shell; print(shell.users_shell())"
    )
    assert run("cmd", "/c", sys.executable, tmp_path / "hint.py").stdout == "cmd\n"
