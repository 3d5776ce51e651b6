import asyncio
import contextlib
from urllib.parse import urlsplit

from kubeling.client.https import HttpsClient
from kubeling.client.informer import Informer
from kubeling.daemon.joining import link as link_module
from kubeling.daemon.joining.link import CONTROL_PLANE, ControlPlaneLink
from kubeling.machinery.resources import CONFIG_MAPS
from tests.support.objects import config_map


class Relay:
    """A second address of the API server. Frozen, it is a machine that has vanished."""

    def __init__(self, url):
        self._port, self.frozen, self.writers = urlsplit(url).port, False, []

    async def serve(self, reader, writer):
        with contextlib.suppress(asyncio.CancelledError):  # Python 3.11 logs that as an error
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self.writers += writer, far_writer
            await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(b"" if self.frozen else data)


def test_a_watch_moves_on_from_a_server_that_falls_silent(kubeling_api, unique, monkeypatch):
    monkeypatch.setattr(link_module, "_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(link_module, "_ANSWER_SECONDS", 1)
    path = "/api/v1/namespaces/default/configmaps"

    async def scenario():
        relay, copy = Relay(kubeling_api.url), Informer(CONFIG_MAPS)
        arrived, is_back = asyncio.Event(), asyncio.Event()
        copy.on_change(lambda *_: copy.get(("default", unique)) and arrived.set())
        async with contextlib.AsyncExitStack() as stack:
            server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
            stack.callback(lambda: [each.close() for each in (server, *relay.writers)])
            first = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            link = ControlPlaneLink([first, kubeling_api.url], kubeling_api.tls)
            stack.push_async_callback(link.close)
            stack.callback(await HttpsClient(link, CONTROL_PLANE, None).follow(CONFIG_MAPS, copy))
            stack.callback(asyncio.create_task(link.keep_up(lambda _: None, is_back.set)).cancel)
            relay.frozen = True
            kubeling_api.post(path, config_map(unique)).ok()
            await asyncio.wait_for(asyncio.gather(arrived.wait(), is_back.wait()), 30)
            return link.servers == [kubeling_api.url, first]

    assert asyncio.run(scenario())
    kubeling_api.delete(f"{path}/{unique}").ok()
