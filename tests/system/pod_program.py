"""A pod's program for any system. It starts a child, reports, and waits until it is told to end."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def note_signal(*_):
    Path(os.environ["FAREWELL"]).touch()
    if "stubborn" not in sys.argv:
        sys.exit(0)


if __name__ == "__main__":
    signal.signal(getattr(signal, "SIGBREAK", signal.SIGTERM), note_signal)
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(999)"])
    root = os.environ["KUBELING_ROOT"]
    print(json.dumps({"pids": [os.getpid(), child.pid], "root": root, "arguments": sys.argv[1:]}))
    while "brief" not in sys.argv:
        time.sleep(0.05)  # on Windows, Ctrl-Break does not end a sleep
    sys.exit(3)
