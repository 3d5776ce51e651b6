"""Pod, and the rules for the pod templates that workloads carry."""
