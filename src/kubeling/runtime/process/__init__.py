"""Containers that are processes of this machine, beside simulated ones. Nothing isolates them.

To test an operator's chart, its pod must really run, but building and loading an image is slow and
needs root. So a user maps the image to a command, such as `python controller.py`. That process gets
the pod's environment, volumes and ServiceAccount, and is probed and restarted like a container.

Read `runtime.py` first, with `settings.py`. `child.py` is one process. `folders.py` and `ports.py`
stand in for a container's file system and network, and `api_relay.py` leads to the API.
`outer_pod.py` and `hide_folder.py` are for when Kubeling itself runs in a pod.

Upstream: none; every container of Kubernetes comes from an image.
Differs: a process has no namespaces or limits, and learns its paths and ports from variables.
"""
