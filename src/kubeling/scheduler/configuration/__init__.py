"""KubeSchedulerConfiguration as typed values. Nothing here imports NumPy."""

from kubeling.scheduler.configuration.document import KubeSchedulerConfiguration

__all__ = ["KubeSchedulerConfiguration"]
