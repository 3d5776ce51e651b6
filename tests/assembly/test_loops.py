import asyncio
import socket

from kubeling.assembly import loops


async def error_of_a_late_write():
    """uvloop drops writes to an aborted transport, until some passes later it has closed it."""
    ours, theirs = socket.socketpair()
    with theirs:
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol, sock=ours
        )
        transport.abort()
        while True:
            await asyncio.sleep(0)
            try:
                transport.write(b"late")
            except RuntimeError as error:
                return transport, error


def test_only_a_late_write_to_a_closed_connection_goes_unlogged(caplog):
    async def report():
        transport, late = await error_of_a_late_write()
        for error in (late, RuntimeError("another fault")):
            context = {"message": str(error), "exception": error, "transport": transport}
            asyncio.get_running_loop().call_exception_handler(context)

    loops.run(report())
    assert [each.getMessage().splitlines()[0] for each in caplog.records] == ["another fault"]
    caplog.clear()
