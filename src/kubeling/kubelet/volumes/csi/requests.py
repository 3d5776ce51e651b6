"""Looks up in the API what goes into the calls to a driver: its settings, secrets and tokens.

Upstream: `csiMountMgr.SetUpAt`, in pkg/volume/csi/csi_mounter.go.
"""

import json

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.sources import contents
from kubeling.kubelet.volumes.csi.drivers import Driver
from kubeling.kubelet.volumes.csi.protocol import NodeCapability
from kubeling.kubelet.volumes.csi.usage import VolumeUse
from kubeling.kubelet.volumes.projected import token_request
from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.machinery.resources import CSI_DRIVERS, SECRETS, SERVICE_ACCOUNTS
from kubeling.runtime.protocol import mount_failure

_TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"


async def driver_settings(deps: Dependencies, use: VolumeUse) -> Object:
    """The spec of the driver's CSIDriver object, or an empty one if there is none."""
    name, mode = use.disk.driver, "Persistent" if use.backing else "Ephemeral"
    spec: Object = dig(
        await deps.sources.get(use.pod, CSI_DRIVERS, ("", name)), "spec", default=EMPTY
    )
    if mode not in (modes := spec.get("volumeLifecycleModes", ["Persistent"])):
        why = f"only supports {', '.join(modes)}" if spec else "no CSIDriver object"
        raise mount_failure(f'volume mode "{mode}" not supported by driver {name} ({why})')
    return spec


async def common_fields(deps: Dependencies, driver: Driver, use: VolumeUse, secret: str) -> Object:
    """The fields that staging, publishing and expanding share. `secret` names the reference."""
    capability = use.capability(
        counts_writers=driver.supports(NodeCapability.SINGLE_NODE_MULTI_WRITER),
        mounts_for_group=driver.supports(NodeCapability.VOLUME_MOUNT_GROUP),
    )
    fields = {"volume_id": use.disk.handle, "volume_capability": capability}
    if (key := use.secret(secret)) is None:
        return fields
    if (found := await deps.sources.get(use.pod, SECRETS, key)) is None:
        raise mount_failure(f'{secret}: secret "{key[1]}" not found in namespace {key[0]}')
    data = contents(SECRETS, found)
    try:
        return fields | {"secrets": {name: value.decode() for name, value in data.items()}}
    except UnicodeDecodeError:
        raise mount_failure(f'{secret}: CSI takes only text, unlike secret "{key[1]}"') from None


async def publishing_context(
    deps: Dependencies, use: VolumeUse, settings: Object
) -> dict[str, str]:
    """The volume's attributes, with what the CSIDriver asks to know of the pod."""
    context = dict(use.source.get("volumeAttributes", EMPTY))
    if settings.get("podInfoOnMount"):
        context |= use.pod_information()
    tokens = {}
    for wanted in settings.get("tokenRequests", ()):
        request = token_request(use.pod, {"expirationSeconds": 3600} | wanted)
        answer = await deps.client_for(use.pod).create(SERVICE_ACCOUNTS, request, "token")
        tokens[wanted.get("audience", "")] = answer["status"]
    return context | ({_TOKENS: json.dumps(tokens)} if tokens else {})
