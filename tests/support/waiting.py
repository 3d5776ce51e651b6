import os
import time

SLOWNESS = int(os.environ.get("KUBELING_SLOWNESS", "1"))
"""How many times longer than usual to wait for anything, as on an emulated machine."""


def eventually(check, seconds=60):
    """Returns the first result that is true. A failed assertion counts as not yet."""
    deadline = time.monotonic() + seconds * SLOWNESS
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} seconds"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)
