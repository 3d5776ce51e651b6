import asyncio
import base64
import contextlib
import ssl

import kr8s.asyncio
import kubernetes
import lightkube
import pytest
from aiohttp import web
from lightkube.resources.apps_v1 import Deployment
from lightkube.resources.core_v1 import Pod

from kubeling import ApiError
from kubeling.pki.authority import Authority
from kubeling.transport.tls import load_identity
from tests.support.objects import config_map, deployment, named


def test_the_official_client(cluster):
    with kubernetes.config.new_client_from_config(str(cluster.kubeconfig)) as client:
        kubernetes.utils.create_from_dict(client, deployment("web", replicas=2))
        cluster.settle()
        pods = kubernetes.client.CoreV1Api(client).list_namespaced_pod("default").items
    assert [pod.status.phase for pod in pods] == ["Running"] * 2


def test_lightkube(cluster):
    client = lightkube.Client(lightkube.KubeConfig.from_file(cluster.kubeconfig), trust_env=False)
    client.apply(Deployment.from_dict(deployment("web", replicas=2)), field_manager="test")
    client.wait(Deployment, "web", for_conditions=["Available"])
    assert [pod.status.phase for pod in client.list(Pod)] == ["Running"] * 2
    client.close()


def test_kr8s(cluster):
    async def scenario():
        api = await kr8s.asyncio.api(kubeconfig=str(cluster.kubeconfig))
        web = await kr8s.asyncio.objects.Deployment(deployment("web"), api=api)
        await web.create()
        await web.scale(3)
        await web.wait("condition=Available")
        await cluster.aio.settle()
        return [pod.status.phase for pod in await web.pods()]

    assert asyncio.run(scenario()) == ["Running"] * 3


@contextlib.asynccontextmanager
async def refusing_webhook():
    async def refuse(request):
        review = await request.json()
        verdict = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "no"}}
        return web.json_response(review | {"response": verdict})

    authority, tls = Authority.create(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_identity(tls, authority.issue_server("webhook", ["127.0.0.1"]).pem)
    runner = web.ServerRunner(web.Server(refuse))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    bundle = base64.b64encode(authority.credential.certificate).decode()
    yield {"url": f"https://127.0.0.1:{runner.addresses[0][1]}", "caBundle": bundle}
    await runner.cleanup()


def test_a_webhook_on_the_tests_own_loop_is_answered(cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    hook = {"name": "no.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hook["rules"] = [rule | {"resources": ["configmaps"]}]
    type_meta = {"apiVersion": "admissionregistration.k8s.io/v1"}
    type_meta["kind"] = "ValidatingWebhookConfiguration"

    async def scenario():
        async with refusing_webhook() as config:
            hooks = {"webhooks": [hook | {"clientConfig": config}]}
            await cluster.aio.apply(type_meta | named("no") | hooks)
            with await cluster.aio.fork() as copy:
                await copy.aio.apply(config_map("a"))

    with pytest.raises(ApiError, match="denied the request: no"):
        asyncio.run(scenario())
