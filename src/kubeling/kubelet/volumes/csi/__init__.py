"""The node's side of the Container Storage Interface.

The kubelet cannot know every storage system. A driver does, and runs on each node as a pod that the
kubelet calls over a Unix socket. A volume reaches a container in up to three steps. It is attached
to the node, which a controller arranges. It is staged: mounted once for the node. And it is
published: made to appear in the folder of each pod that uses it.

`drivers.py` finds the drivers, and `node_objects.py` tells the API of them. `publisher.py` makes
the calls, which `protocol.py` declares and `usage.py` and `requests.py` fill in. `records.py` keeps
on disk what must be undone, and `expansion.py` grows a volume.

Upstream: pkg/volume/csi, and pkg/kubelet/pluginmanager.
Differs: volumes are not relabelled for SELinux, and their health is not monitored.
"""
