"""Creates the ResourceClaims that pods need, and frees their devices afterwards.

A ResourceClaim asks for devices, such as a GPU. The pods of a Deployment each need their own, so
they name a ResourceClaimTemplate, and `controller.py` makes a claim for each pod. The scheduler
then allocates the devices and lists the pod in the claim's `reservedFor`. When the pod is done,
`release.py` takes it off that list, and undoes the allocation once the list is empty.

Upstream: `Controller`, in pkg/controller/resourceclaim.
Differs: its two halves are two controllers here, which start and are disabled together.
"""
