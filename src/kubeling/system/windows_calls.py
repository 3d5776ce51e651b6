"""Makes the errors of pywin32 look like Python's own, so that callers catch them as on Unix."""

import contextlib
import sys
from collections.abc import Iterator

if sys.platform == "win32":
    import pywintypes

    @contextlib.contextmanager
    def os_errors(about: object = None) -> Iterator[None]:
        """Python picks the subclass, such as PermissionError, by Windows' number for the error."""
        try:
            yield
        except pywintypes.error as error:
            name = None if about is None else str(about)
            raise OSError(0, error.strerror.rstrip("."), name, error.winerror) from None
