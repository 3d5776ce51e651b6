import asyncio
import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from aiohttp import web

from kubeling.machinery.release import Release
from kubeling.runtime.network_checks import check_over_network
from kubeling.runtime.protocol import Check, RuntimeFailure
from kubeling.transport.client import HttpClient


async def answer(request):
    if request.path == "/slow":
        await asyncio.Event().wait()
    if "to" in request.query:
        raise web.HTTPFound(request.query["to"])
    headers = request.headers
    is_ours = headers["User-Agent"] == "kube-probe/1.34" and headers["Host"] == "app.test"
    return web.Response(status=200 if request.path == "/ok" and is_ours else 503)


def health(request, _):
    return b"\x08\x02" if b"sick" in request else b"\x08\x01"


@contextlib.asynccontextmanager
async def ports():
    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    methods = {"Check": grpc.unary_unary_rpc_method_handler(health)}
    handler = grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    found = {"web": runner.addresses[0][1], "grpc": server.add_insecure_port("127.0.0.1:0")}
    server.start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield found | {"closed": closed.getsockname()[1]}
    server.stop(None).wait()
    await runner.cleanup()


def verdict_of(handler, timeout=30):
    async def run():
        async with ports() as numbers, contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((http := HttpClient()).close)
            spec = {"ports": [{"name": k, "containerPort": v} for k, v in numbers.items()]}
            pod = {"status": {"podIP": "127.0.0.1"}}
            check = Check(pod, spec, None, "readinessProbe", handler, timeout)
            return await check_over_network(http, check, Release())

    return asyncio.run(run())


def get(path, port="web"):
    host = [{"name": "Host", "value": "app.test"}]
    return {"httpGet": {"scheme": "HTTP", "port": port, "path": path, "httpHeaders": host}}


@pytest.mark.parametrize(
    ("handler", "passed", "output"),
    [
        (get("ok"), True, ""),
        (get("/bad path"), False, "HTTP probe failed with statuscode: 503"),
        (get("/?to=/ok"), True, ""),
        (get("/?to=/bad"), False, "statuscode: 503"),
        (get("/?to=http://localhost:1/"), True, "Probe terminated redirects"),
        (get("/", "closed"), False, "connect: connection refused"),
        ({"tcpSocket": {"port": "web"}}, True, ""),
        ({"tcpSocket": {"port": "closed"}}, False, "connect: connection refused"),
        ({"grpc": {"port": "grpc"}}, True, ""),
        ({"grpc": {"port": "grpc", "service": "sick"}}, False, 'responded with "NOT_SERVING"'),
        ({"grpc": {"port": "closed"}}, False, "failed to connect service"),
    ],
)
def test_a_probe_judges_the_answer(handler, passed, output):
    verdict = verdict_of(handler)
    assert verdict.passed == passed
    assert output in verdict.output if output else not verdict.output


def test_no_answer_in_time_is_a_failure():
    assert verdict_of(get("/slow"), timeout=0.05).output.endswith("context deadline exceeded")


def test_an_unknown_port_name_is_no_verdict_on_the_container():
    with pytest.raises(RuntimeFailure, match='no port named "nope"'):
        verdict_of(get("/", "nope"))
