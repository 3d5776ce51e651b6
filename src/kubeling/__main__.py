"""`python -m kubeling`, for where the `kubeling` script is not on the PATH."""

from kubeling.cli.main import main

main(prog_name="kubeling")
