"""What several controllers have in common. Nothing here is a controller itself.

For the workloads, which own pods:

- `controller_ref.py`: finding, adopting and releasing one's children. Read it first.
- `pod_control.py`: creating and deleting pods, and choosing which to delete.
- `workload_status.py`: availability, and writing the counts.
- `templates.py` and `history.py`: comparing, naming and keeping pod templates.
- `replacement_backoff.py`: slowing down when children do not last.

For the controllers that deal with objects of any kind:

- `served_resources.py`: an informer on everything that the API serves.
- `scales.py`: how many replicas a pod's controller asks for.

Upstream: pkg/controller/controller_utils.go, pkg/controller/controller_ref_manager.go and
pkg/controller/history.
Differs: these return steps for a plan, where upstream's send requests.
"""
