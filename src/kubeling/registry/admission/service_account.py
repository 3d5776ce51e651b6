"""The ServiceAccount plugin: a pod gets an identity, and the files by which it proves it.

A program in a pod finds a token under /var/run/secrets/kubernetes.io/serviceaccount, though no
manifest asks for one. This plugin puts it there. It sets `serviceAccountName` to `default` if it is
missing, checks that the account exists, and adds a projected volume with the token, the cluster's
CA certificate and the namespace. A pod without image pull secrets gets the account's.

A controller creates the `default` account just after its namespace, and `kubectl apply` can be
quicker than that. So the plugin waits a moment for that account before it refuses the pod. A mirror
pod gets nothing: it only reports a pod that its kubelet runs from a file.

Upstream: `Plugin`, in plugin/pkg/admission/serviceaccount.
Differs: the suffix of the volume's name, `kube-api-access-xxxxx`, is derived from the pod's spec,
so pods of one template have the same. Kubernetes draws it at random.
"""

import asyncio
import contextlib
import zlib
from collections.abc import Callable, Iterator
from random import Random

from kubeling.machinery.identities import ENFORCE_ANNOTATION, ROOT_CA_CONFIG_MAP
from kubeling.machinery.names import generate_name
from kubeling.machinery.objects import Object, annotations_of, canonical, dig, filled, name_of
from kubeling.machinery.resources import SERVICE_ACCOUNTS
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.admission.attributes import object_of, refusal
from kubeling.registry.kinds.identity.token_request import PROJECTED_SECONDS
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.rules.pod_references import MIRROR_ANNOTATION, projections, secret_names

_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_WAIT_SECONDS = 1
_VOLUME_PREFIX = "kube-api-access-"
_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_NAMESPACE_FIELD = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
_PROJECTION = {
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": PROJECTED_SECONDS, "path": "token"}},
        {"configMap": {"name": ROOT_CA_CONFIG_MAP, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": _NAMESPACE_FIELD}]}},
    ],
    "defaultMode": 0o644,
}


class ServiceAccount(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        wanted = "" if attributes.operation == "CREATE" else "ephemeralcontainers"
        return attributes.request.subresource == wanted

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        pod = attributes.obj
        if pod is None or attributes.old:
            return
        if MIRROR_ANNOTATION not in annotations_of(pod):
            account = await self._account(attributes, pod)
            attributes.obj = pod | {"spec": _spec_for(account)(pod["spec"])}
        await self.validate(attributes)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        pod = object_of(attributes)
        if MIRROR_ANNOTATION in annotations_of(pod):
            objections = _mirror_objections(pod["spec"])
        else:
            account = await self._account(attributes, pod)
            if annotations_of(account).get(ENFORCE_ANNOTATION) not in _TRUE:
                return
            objections = _unlisted_secrets(account, pod["spec"], ephemeral=bool(attributes.old))
        for why in objections:
            raise refusal(attributes, why)

    async def _account(self, attributes: AdmissionAttributes, pod: Object) -> Object:
        accounts = self.registry.table(SERVICE_ACCOUNTS)
        namespace = attributes.request.namespace
        name = pod["spec"].get("serviceAccountName", "default")
        if name == "default" and not accounts.get((namespace, name)):
            await self._wait_for_default(namespace)
        if account := accounts.get((namespace, name)):
            return account
        why = f'{namespace}/{name}: serviceaccount "{name}" not found'
        raise refusal(attributes, f"error looking up service account {why}")

    async def _wait_for_default(self, namespace: str) -> None:
        """Returns when the namespace has its `default` account, or the time is up."""
        accounts, arrived = self.registry.table(SERVICE_ACCOUNTS), asyncio.Event()
        stop = accounts.listen(
            lambda _: arrived.set() if accounts.get((namespace, "default")) else None
        )
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await arrived.wait()
        finally:
            stop()


@once_per_value
def _spec_for(account: Object) -> Callable[[Object], Object]:
    """A function that completes a pod's spec. Pods that shared a spec and an account still do."""

    @once_per_value
    def admitted(spec: Object) -> Object:
        name = name_of(account)
        mounts = account.get("automountServiceAccountToken", True)
        if spec.get("automountServiceAccountToken", mounts):
            spec = _with_token(spec)
        pull_secrets = account.get("imagePullSecrets")
        return filled(
            spec, serviceAccountName=name, serviceAccount=name, imagePullSecrets=pull_secrets
        )

    return admitted


def _with_token(spec: Object) -> Object:
    volumes = spec.get("volumes", [])
    present = next((v["name"] for v in volumes if v["name"].startswith(_VOLUME_PREFIX)), None)
    # A name that is drawn afresh for each pod would give each its own copy of the containers.
    name = present or generate_name(_VOLUME_PREFIX, Random(zlib.crc32(canonical(spec))))
    mount = {"name": name, "readOnly": True, "mountPath": _MOUNT_PATH}
    result = spec
    for field in ("initContainers", "containers"):
        before = spec.get(field) or []
        if (after := [_with_mount(container, mount) for container in before]) != before:
            result = result | {field: after}
    if present or result is spec:
        return result
    return result | {"volumes": [*volumes, {"name": name, "projected": _PROJECTION}]}


def _with_mount(container: Object, mount: Object) -> Object:
    mounts = container.get("volumeMounts", [])
    if any(each["mountPath"] == _MOUNT_PATH for each in mounts):
        return container
    return container | {"volumeMounts": [*mounts, mount]}


def _mirror_objections(spec: Object) -> Iterator[str]:
    if spec.get("serviceAccountName"):
        yield "a mirror pod may not reference service accounts"
    if secret_names(spec):
        yield "a mirror pod may not reference secrets"
    if any("serviceAccountToken" in source for source in projections(spec)):
        yield "a mirror pod may not use ServiceAccountToken volume projections"


def _unlisted_secrets(account: Object, spec: Object, *, ephemeral: bool) -> Iterator[str]:
    """Objections to Secrets that the account does not list, for one that enforces its list."""
    because = f"is not allowed because service account {name_of(account)} does not reference that"
    listed = [secret.get("name", "") for secret in account.get("secrets", ())]
    for use, name in _secret_uses(spec, ephemeral):
        if name not in listed:
            yield f'{use}="{name}" {because} secret'
    pullers = [secret.get("name", "") for secret in account.get("imagePullSecrets", ())]
    for index, secret in enumerate(() if ephemeral else spec.get("imagePullSecrets", ())):
        if (name := secret.get("name", "")) not in pullers:
            yield f'imagePullSecrets[{index}].name="{name}" {because} imagePullSecret'


def _secret_uses(spec: Object, ephemeral: bool) -> Iterator[tuple[str, str]]:
    """Each use of a Secret, in the words of a refusal, with the name of that Secret."""
    if ephemeral:
        fields = {"ephemeralContainers": "ephemeral container"}
    else:
        fields = {"initContainers": "init container", "containers": "container"}
        for volume in spec.get("volumes", ()):
            if "secret" in volume:
                yield "volume with secret.secretName", volume["secret"].get("secretName", "")
    for field, noun in fields.items():
        for container in spec.get(field) or ():
            user = f"{noun} {container['name']} with"
            for variable in container.get("env", ()):
                if reference := dig(variable, "valueFrom", "secretKeyRef"):
                    use = f"{user} envVar {variable['name']} referencing secret.secretName"
                    yield use, reference.get("name", "")
            for source in container.get("envFrom", ()):
                if "secretRef" in source:
                    use = f"{user} envFrom referencing secret.secretName"
                    yield use, source["secretRef"].get("name", "")
