import asyncio
import socket

from kubeling.assembly import loops


def test_only_a_late_write_to_a_closed_connection_goes_unlogged(caplog):
    async def report():
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with theirs:
            transport, _ = await loop.create_connection(asyncio.Protocol, sock=ours)
            transport.abort()
            await loop.run_in_executor(None, int)  # the loop has then closed it
        errors = [RuntimeError("another fault")]
        try:
            transport.write(b"late")
        except RuntimeError as late:
            errors.append(late)
        for error in errors:
            context = {"message": str(error), "exception": error, "transport": transport}
            loop.call_exception_handler(context)
        return len(errors)

    assert loops.run(report()) == 2
    assert [each.getMessage().splitlines()[0] for each in caplog.records] == ["another fault"]
    caplog.clear()
