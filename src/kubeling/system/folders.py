"""Where a user's programs keep their state."""

import os
import sys
from pathlib import Path


def state_home() -> Path:
    """On macOS it is where Linux has it, as for most programs that are run from a terminal."""
    if chosen := os.environ.get("XDG_STATE_HOME"):
        return Path(chosen)
    if sys.platform == "win32":
        import platformdirs

        return platformdirs.user_state_path()
    return Path.home() / ".local" / "state"
