"""HorizontalPodAutoscaler, which is stored as v2 and also served as v1."""
