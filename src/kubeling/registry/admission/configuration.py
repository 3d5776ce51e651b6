"""The AdmissionConfiguration document: settings for the admission plugins that have any.

It only wraps them. Each item names a plugin, and holds a document of that plugin's own format.

Upstream: `ReadAdmissionConfiguration`, in staging/src/k8s.io/apiserver/pkg/admission/config.go.
Differs: settings for any other plugin are refused. Kubernetes ignores what it does not use.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from kubeling.machinery.objects import updated
from kubeling.machinery.settings import BadSetting, Settings, decode_settings
from kubeling.registry.admission.limited_resources import (
    LimitingResourceQuota,
    ResourceQuotaConfiguration,
)
from kubeling.registry.admission.pod_security.configured import ConfiguredPodSecurity
from kubeling.registry.admission.pod_security.settings import PodSecurityConfiguration
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.registry import Registry

Constructor = Callable[[Registry], AdmissionPlugin]

_FORMATS = {
    "PodSecurity": [
        (f"pod-security.admission.config.k8s.io/{version}", "PodSecurityConfiguration")
        for version in ("v1", "v1beta1", "v1alpha1")
    ],
    "ResourceQuota": [
        ("apiserver.config.k8s.io/v1", "ResourceQuotaConfiguration"),
        ("resourcequota.admission.k8s.io/v1beta1", "Configuration"),
        ("resourcequota.admission.k8s.io/v1alpha1", "Configuration"),
    ],
}
"""For each plugin, the `apiVersion` and `kind` that its settings may have. The newest is first."""


class PluginSettings(Settings, frozen=True):
    name: str = ""
    path: str = ""
    """Whoever reads the document has put this file's content in `configuration`."""
    configuration: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.constructor()

    def constructor(self) -> Constructor | None:
        """What makes the plugin with these settings. None if there are none."""
        if (given := self.configuration) is None:
            return None
        if self.name not in _FORMATS:
            only = f"Kubeling takes settings only for {' and '.join(_FORMATS)}"
            raise BadSetting("name", f"{only}, and not for {self.name!r}")
        formats = _FORMATS[self.name]
        if (given.get("apiVersion"), given.get("kind")) not in formats:
            version, kind = formats[0]
            raise BadSetting("configuration", f"must have apiVersion {version} and kind {kind}")
        fields = updated(given, apiVersion=None, kind=None)
        if self.name == "PodSecurity":
            security = decode_settings(fields, PodSecurityConfiguration, "configuration")
            return partial(ConfiguredPodSecurity, settings=security)
        limits = decode_settings(fields, ResourceQuotaConfiguration, "configuration")
        return partial(LimitingResourceQuota, settings=limits)


class AdmissionConfiguration(Settings, frozen=True):
    plugins: tuple[PluginSettings, ...] = ()

    def constructors(self) -> dict[str, Constructor]:
        """By the plugin's name. As in Kubernetes, the first item with a name counts."""
        first = {each.name: each for each in reversed(self.plugins)}
        return {name: made for name, each in first.items() if (made := each.constructor())}
