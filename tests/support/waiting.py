import time


def eventually(check, seconds=60):
    """Returns the first result that is true. A failed assertion counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} seconds"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)
