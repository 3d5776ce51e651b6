"""The group resource.k8s.io: Dynamic Resource Allocation, by which pods get devices such as GPUs.

A driver lists its devices in ResourceSlices (slice.py), an administrator sorts them into
DeviceClasses (device_class.py), and a pod asks for some with a ResourceClaim (claim.py,
claim_spec.py). The scheduler writes its choice into the claim's status (claim_status.py).

Upstream: pkg/registry/resource.
Differs: only v1 is served, so there is no DeviceTaintRule.
"""
