"""The Kubernetes release that a cluster answers as, and the feature gates that are on in it.

Kubernetes brings in a feature behind a gate, which is off at first and on by default in some later
release. Code that depends on such a feature asks for its gate, never for a version. The release is
a value in a cluster's configuration, so two clusters in one process need not agree on it.

Upstream: defaultVersionedKubernetesFeatureGates, in pkg/features/kube_features.go.
Differs: lists only the gates that Kubeling asks for, and does not record alpha, beta or GA.
"""

from collections.abc import Mapping
from typing import NamedTuple

FEATURE_GATES: Mapping[str, Mapping[int, bool]] = {
    "ClearingNominatedNodeNameAfterBinding": {34: False},
    "ClusterTrustBundleProjection": {29: False},
    "ContainerRestartRules": {34: False},
    "ContainerStopSignals": {33: False},
    "CoordinatedLeaderElection": {31: False},
    "CrossNamespaceVolumeDataSource": {26: False},
    "DRAConsumableCapacity": {34: False},
    "DRADeviceBindingConditions": {34: False},
    "DRADeviceTaints": {33: False},
    "DRAExtendedResource": {34: False},
    "DRAPartitionableDevices": {33: False},
    "DeploymentReplicaSetTerminatingReplicas": {33: False},
    "EnvFiles": {34: False},
    "HPAConfigurableTolerance": {33: False},
    "HostnameOverride": {34: False},
    "ImageVolume": {31: False},
    "MaxUnavailableStatefulSet": {24: False},
    "MutableCSINodeAllocatableCount": {33: False},
    "PodCertificateRequest": {34: False},
    "ResourceHealthStatus": {31: False},
}
"""Each gate's default from a minor version on, up to 1.34. It is off before its first entry."""


class Release(NamedTuple):
    minor: int = 34
    patch: int = 3
    gates: frozenset[tuple[str, bool]] = frozenset()
    """The gates that are set explicitly. The others have their default in this release."""

    @property
    def git_version(self) -> str:
        """As `kubectl version` shows it, such as `v1.34.3`."""
        return f"v1.{self.minor}.{self.patch}"

    def is_on(self, gate: str) -> bool:
        """Raises KeyError for a gate that is not in the table, so a misspelt one is not "off"."""
        defaults = FEATURE_GATES[gate]
        since = max((minor for minor in defaults if minor <= self.minor), default=0)
        return dict(self.gates).get(gate, defaults.get(since, False))
