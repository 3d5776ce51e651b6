import json
import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from kubeling.apiserver.streams.translation import Translation
from kubeling.client.node_agent import Pipes

SYN_STREAM, SYN_REPLY, RST_STREAM, SETTINGS, PING = (
    0x80030000 + number for number in (1, 2, 3, 4, 6)
)
contents = st.binary(min_size=1, max_size=40)


def frame(kind, body):
    return struct.pack("!II", kind, len(body)) + body


def frames_in(data):
    while data:
        kind, size = int.from_bytes(data[:4]), int.from_bytes(data[5:8])
        yield kind, data[4], data[8 : 8 + size]
        data = data[8 + size :]


def opened(pipes):
    """A translation, and the numbers of the streams that it asked for, by their types."""
    translation, headers, streams = Translation(pipes), zlib.decompressobj(), {}
    for kind, _, body in frames_in(translation.node.outgoing()):
        block = headers.decompress(body[10:])
        assert (kind, block[:18]) == (SYN_STREAM, b"\0\0\0\1\0\0\0\nstreamtype")
        streams[block[22:].decode()] = int.from_bytes(body[:4])
    return translation, streams


@given(st.builds(Pipes, *[st.booleans()] * 4))
def test_input_waits_until_the_node_has_accepted_its_streams(pipes):
    translation, streams = opened(pipes)
    names = ("stdin", "stdout", "stderr", "resize")
    assert {*streams} == {"error", *(name for name, on in zip(names, pipes, strict=True) if on)}
    inputs = [streams[name] for name in ("stdin", "resize") if name in streams]
    for stream in inputs:
        assert not translation.takes_input
        translation.from_node(frame(SYN_REPLY, stream.to_bytes(4) + b"headers"))
    assert translation.takes_input


@given(st.lists(st.tuples(st.sampled_from([1, 2, None]), contents)), st.integers(1, 60))
def test_output_keeps_its_order_however_the_bytes_are_cut(writes, size):
    translation, streams = opened(Pipes(False, True, True, False))
    kinds = {1: streams["stdout"], 2: streams["stderr"], None: SETTINGS}
    wire = b"".join(frame(kinds[channel], content) for channel, content in writes)
    wire += frame(streams["error"], b'{"status":') + frame(streams["error"], b'"Success"}')
    cuts = (wire[start : start + size] for start in range(0, len(wire), size))
    messages = [message for cut in cuts for message in translation.from_node(cut)]
    assert messages == [bytes([channel]) + content for channel, content in writes if channel]
    assert translation.farewell() == b'\3{"status":"Success"}'


@given(st.lists(st.one_of(contents.map(b"\0".__add__), st.just(b"\xff\0"), st.binary(max_size=3))))
def test_input_reaches_standard_input_until_that_is_closed(messages):
    translation, streams = opened(Pipes(True, True, False, False))
    for message in messages:
        translation.from_client(message)
    end = messages.index(b"\xff\0") if b"\xff\0" in messages else None
    typed = [(0, m[1:]) for m in messages[:end] if len(m) > 1 and m[0] == 0]
    expected = [(streams["stdin"], *each) for each in typed + [(1, b"")] * (end is not None)]
    assert list(frames_in(translation.node.outgoing())) == expected


@given(st.binary(max_size=200))
def test_no_bytes_from_a_node_break_it(data):
    translation, _ = opened(Pipes(True, True, True, False))
    assert all(message[0] in (1, 2) for message in translation.from_node(data))


def test_only_the_pings_of_the_node_are_echoed():
    translation, _ = opened(Pipes(False, True, False, False))
    translation.from_node(frame(PING, (1).to_bytes(4)) + frame(PING, (2).to_bytes(4)))
    assert translation.node.outgoing() == frame(PING, (2).to_bytes(4))


def test_a_session_is_over_once_each_output_is_finished_or_reset():
    translation, streams = opened(Pipes(True, True, False, False))
    translation.from_node(struct.pack("!II", streams["stdout"], 1 << 24))
    assert not translation.is_over
    translation.from_node(frame(RST_STREAM, streams["error"].to_bytes(4) + bytes(4)))
    assert translation.is_over


def test_a_session_that_breaks_off_is_no_success():
    translation, _ = opened(Pipes(False, True, False, False))
    assert json.loads(translation.farewell()[1:])["status"] == "Failure"
