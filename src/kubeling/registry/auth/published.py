"""The ConfigMaps in which the API server tells others how it authenticates.

The API server authenticates a request for an extension server, and passes the user on in headers.
Anybody could send such headers, so `extension-apiserver-authentication` says which client
certificate to believe them from. The other ConfigMap says since when the use of legacy tokens has
been recorded.

Upstream: `Controller`, in pkg/controlplane/controller/clusterauthenticationtrust and in
pkg/controlplane/controller/legacytokentracking.
Differs: they are created at a start if they are missing. No controller keeps them.
"""

from collections.abc import Iterator

from kubeling.machinery.field_errors import shown
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import CONFIG_MAPS
from kubeling.registry.auth.authentication import FRONT_PROXY
from kubeling.registry.rest.registry import Registry
from kubeling.rules.token_tracking import TOKEN_TRACKING


def authentication_config_maps(registry: Registry) -> Iterator[Object]:
    authority = registry.keys.authority.credential.certificate.decode()
    for_extension_servers = {
        "client-ca-file": authority,
        "requestheader-client-ca-file": authority,
        "requestheader-allowed-names": shown([FRONT_PROXY]),
        "requestheader-username-headers": '["X-Remote-User"]',
        "requestheader-group-headers": '["X-Remote-Group"]',
        "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
    }
    tracking = {"since": registry.timestamp().partition("T")[0]}
    for name, data in (
        ("extension-apiserver-authentication", for_extension_servers),
        (TOKEN_TRACKING[1], tracking),
    ):
        meta = {"name": name, "namespace": "kube-system"}
        yield {**CONFIG_MAPS.type_meta, "metadata": meta, "data": data}
