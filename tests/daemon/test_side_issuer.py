"""The child that makes certificates during a start. It forks, so each case is a process."""

import subprocess
import sys

PRELUDE = """
import os, sys
from kubeling.daemon.side_issuer import SideIssuer
from kubeling.pki.keys import Keys
issuer = SideIssuer()
keys = Keys.create(issuer)
"""


def printed(program):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + program], text=True).split()


def test_the_parent_gets_certificates_without_importing_cryptography():
    program = """
keys.authority.issue_server("api", ["localhost"])
print(Keys.from_pem(keys.pem, issuer).pem == keys.pem, "cryptography" in sys.modules)
"""
    assert printed(program) == ["True", "False"]


def test_the_parent_takes_over_from_a_child_that_was_closed_or_killed():
    for end in ("issuer.close()", "os.kill(issuer._child, 9)"):
        program = f"""
{end}
print(keys.authority.issue_client("ada").certificate.startswith(b"-----BEGIN CERT"), issuer._child)
"""
        assert printed(program) == ["True", "0"]


def test_an_error_in_the_child_is_raised_in_the_parent():
    program = """
try:
    Keys.from_pem(b"damaged", issuer)
except ValueError:
    print("refused")
"""
    assert printed(program) == ["refused"]
