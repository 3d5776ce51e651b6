"""What one HTTP/2 connection may ask of the server. Each bound answers a known way to abuse it."""

import ngh2

MAX_STREAMS = 100
"""As in Kubernetes. A client that needs more opens another connection."""
MAX_HANDLERS = 4 * MAX_STREAMS
"""A write goes on when its stream is reset, so resets could start any number ("rapid reset")."""
MAX_HEAD_BYTES = 64 * 1024
"""libnghttp2 ends the whole connection over a longer header. Told so, a client never sends one."""
MAX_HEAD_FIELDS = 1000
UNFINISHED_HEAD_BYTES = 512 * 1024
"""The most that headers take while they are being unpacked, however few bytes have brought them."""
CONNECTION_WINDOW = 2**30
"""Wide, so that a body which nobody has asked for holds up no other. The budget bounds the sum."""

SETTINGS = {
    ngh2.Setting.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
    ngh2.Setting.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
}
"""A stream keeps the standard's window of 64 KiB until its handler asks for the body."""

CONFIGURATION = ngh2.Configuration(
    auto_window_update=False,
    # One byte can stand for a header of 4 KiB that was sent before (an "HPACK bomb"). Headers a
    # little over the limit get 431, and beyond these the connection ends.
    max_inbound_header_list_size=2 * MAX_HEAD_BYTES,
    max_inbound_header_count=2 * MAX_HEAD_FIELDS,
    max_continuations=16,  # headers that never end, in frames that may be empty
    # So many at once, and then so many in a second. A busy client that is honest resets a stream
    # for each watch that it stops, and may send a body that has just been refused.
    stream_reset_rate_limit=(10_000, 1000),
    glitch_rate_limit=(10_000, 1000),  # frames that serve no purpose
    max_outbound_ack=100,  # pings and settings that wait for our answer
    max_send_header_block_length=2**20,  # a reply may have 64 KiB of warnings alone
)
