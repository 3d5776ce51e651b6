"""Real containers for a user who is not root.

Containers need mounts, links, firewall rules and files of many owners, all of which take root. But
any user may make namespaces in which they are root, and which are invisible to the machine. So the
whole node goes there: containerd, the bridge, the rules, and Kubeling's own process. The code of
the node then runs as it does for root.

rootlesskit makes the namespaces, and slirp4netns or pasta connects them to the outside as an
ordinary program would. `holder` starts and ends them, and `requirements` says what that takes.
`refusals` has what such a node cannot do.

Upstream: the feature gate KubeletInUserNamespace.
Differs: that needs delegated cgroups. Here pods run without them too, but then have no limits.
"""
