"""Keeps a process whose standard input, output or error is closed from coming to harm.

A new file gets the lowest free descriptor. Where that is 1 or 2, messages end up in the file, be it
the lock or a socket. And libuv aborts the process rather than close a descriptor below 3.
"""

import os

_STANDARD_STREAMS = 3


def fill_closed_streams() -> None:
    """Opens the null device on each that is closed, for child processes too."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) < _STANDARD_STREAMS:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
