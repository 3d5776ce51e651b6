"""KubeSchedulerConfiguration, read into typed values and checked.

A mistake in the file must stop the start, with the path of the field, instead of showing at the
first pod. So all checks run as the values are made. That happens before the scheduler is loaded,
which is why nothing here imports NumPy or a built-in plugin.

Read `document` (the top level), `profiles` (which plugins run where), `catalog` (which plugins
there are), `arguments` and `extenders`.

Upstream: pkg/scheduler/apis/config, with the types in staging/src/k8s.io/kube-scheduler/config/v1.
Differs: what tunes kube-scheduler as a process, and `percentageOfNodesToScore`, is checked and has
no effect. Arguments for a plugin that is unknown or takes none are refused.
"""

from kubeling.scheduler.configuration.document import KubeSchedulerConfiguration

__all__ = ["KubeSchedulerConfiguration"]
