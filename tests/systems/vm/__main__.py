"""Works in the virtual machine by hand. It needs root, and what `scripts/test --systems` installs.

python -m tests.systems.vm          keeps it up, so that commands need no boot
python -m tests.systems.vm COMMAND  runs a command there, in a copy of the source
"""

import signal
import sys

from tests.systems.vm.machine import machine, run_inside

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that QEMU ends too
with machine():
    if command := sys.argv[1:]:
        sys.exit(run_inside(*command))
    print("The virtual machine is up. Ctrl-C ends it.", flush=True)
    signal.pause()
