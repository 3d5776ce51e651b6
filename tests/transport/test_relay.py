import asyncio
import contextlib
import random
import socket

import psutil
import pytest
import uvloop

from kubeling.transport import relay

LOOPBACK = "127.0.0.1"


@contextlib.asynccontextmanager
async def started(kind, listener, target):
    made = kind(listener, target)
    await made.start()
    try:
        yield listener.getsockname()
    finally:
        await made.close()


def datagram_socket():
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((LOOPBACK, 0))
    made.settimeout(60)
    return made


def test_an_answer_that_comes_after_the_clients_end_arrives_whole():
    sent = random.Random(1).randbytes(3 << 20)

    async def reverse(reader, writer):
        with contextlib.closing(writer):
            writer.write((await reader.read())[::-1])
            await writer.drain()

    async def ask():
        server = await asyncio.start_server(reverse, LOOPBACK)
        listener, target = socket.create_server((LOOPBACK, 0)), server.sockets[0].getsockname()
        async with server, started(relay.StreamRelay, listener, target) as address:
            reader, writer = await asyncio.open_connection(*address)
            with contextlib.closing(writer):
                writer.write(sent)
                writer.write_eof()
                return await reader.read()

    assert uvloop.run(ask()) == sent[::-1]


def test_a_transfer_that_is_cut_off_does_not_look_whole():
    async def cut_off(reader, writer):
        await reader.readline()
        relay._reset(writer)

    async def ask():
        server = await asyncio.start_server(cut_off, LOOPBACK)
        listener, target = socket.create_server((LOOPBACK, 0)), server.sockets[0].getsockname()
        async with server, started(relay.StreamRelay, listener, target) as address:
            reader, writer = await asyncio.open_connection(*address)
            with contextlib.closing(writer):
                writer.write(b"?\n")
                return await reader.read()

    with pytest.raises(ConnectionResetError):
        uvloop.run(ask())


def test_a_client_is_reset_if_the_target_refuses():
    async def ask():
        with socket.socket() as closed:
            closed.bind((LOOPBACK, 0))
            listener = socket.create_server((LOOPBACK, 0))
            async with started(relay.StreamRelay, listener, closed.getsockname()) as address:
                reader, writer = await asyncio.open_connection(*address)
                with contextlib.closing(writer):
                    return await reader.read()

    with pytest.raises(ConnectionResetError):
        uvloop.run(ask())


def test_each_sender_gets_its_own_answers_and_the_quietest_is_forgotten(monkeypatch):
    monkeypatch.setattr(relay, "_MOST_SENDERS", 2)

    def source_of(client, address, server):
        client.sendto(question := str(client.getsockname()).encode(), address)
        data, source = server.recvfrom(100)
        server.sendto(data, source)
        assert client.recvfrom(100) == (question, address)
        return source

    async def ask(server, *clients):
        async with started(relay.DatagramRelay, datagram_socket(), server.getsockname()) as address:
            before = psutil.Process().num_fds()
            sources = [await asyncio.to_thread(source_of, c, address, server) for c in clients]
            assert psutil.Process().num_fds() - before <= 2
            return sources

    with contextlib.ExitStack() as stack:
        server, a, b, c = (stack.enter_context(datagram_socket()) for _ in range(4))
        first, _, again, _, last = uvloop.run(ask(server, a, b, a, c, a))
    assert first == again == last
