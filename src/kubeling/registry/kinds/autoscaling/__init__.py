"""HorizontalPodAutoscaler, which is stored as v2 and also served as v1."""

from kubeling.registry.kinds.autoscaling.v1 import AUTOSCALER_V1
from kubeling.registry.kinds.autoscaling.v2 import AUTOSCALER

KINDS = (AUTOSCALER, AUTOSCALER_V1)
