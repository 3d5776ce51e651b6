"""Containers that are processes of this machine, beside simulated ones. Nothing isolates them.

To test an operator's chart, its pod must really run, but building and loading an image is slow and
needs root. So a user maps the image to a command, such as `python controller.py`. That process gets
the pod's environment, volumes and ServiceAccount, and is probed and restarted like a container.

Read `runtime.py` first, with `settings.py`. `process.py` is one run of a container, and `child.py`
its process. `folders.py` and `ports.py` stand in for a container's file system and network,
`options.py` puts them into its arguments, and `api_relay.py` leads to the API. On Linux,
`launching.py` and `launcher.py` prepare the process, and `outer_pod.py` is for when Kubeling itself
runs in a pod.

Upstream: none; every container of Kubernetes comes from an image.
Differs: a process shares this machine's files and network, and has no limits.
"""
