"""Checks the source, and fails if there is anything to report."""

import os
import sys
from pathlib import Path

from scripts.check_keys.report import OTHER_FORMATS, complaints_about, read_other_formats
from scripts.check_keys.schema import SOURCE

if complaints := list(complaints_about(Path(os.path.relpath(SOURCE)), read_other_formats())):
    print(*complaints, sep="\n")
    sys.exit(f"A key that is not Kubernetes' belongs in {os.path.relpath(OTHER_FORMATS)}.")
