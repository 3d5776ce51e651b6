"""Keeps one connection's broken pipe from being reported for another.

From 3.4 on, OpenSSL notes a failed system call in a queue that belongs to the thread. Python does
not always empty that queue, and so raises the old error for the next connection that has to wait,
however sound it is (https://github.com/python/cpython/issues/148594). Tests that break connections
on purpose would thus fail their neighbours. Kubeling itself is safe: its event loop gives OpenSSL
no sockets, and its blocking clients start each request with a handshake, which empties the queue.
"""

import contextlib
import functools
import ssl

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_NO_FILE = f"{__file__}.absent"


def forget_before_each_read_and_write():
    if ssl.OPENSSL_VERSION_INFO >= (3, 4):
        ssl.SSLSocket.read = _with_an_empty_queue(ssl.SSLSocket.read)
        ssl.SSLSocket.send = _with_an_empty_queue(ssl.SSLSocket.send)


def _with_an_empty_queue(method):
    @functools.wraps(method)
    def call(*arguments, **options):
        # Python has no call that empties the queue, but does it when a file is not found.
        with contextlib.suppress(FileNotFoundError):
            _SPARE.load_verify_locations(_NO_FILE)
        return method(*arguments, **options)

    return call
