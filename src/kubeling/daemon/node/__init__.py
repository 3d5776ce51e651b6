"""This machine as a node with real containers.

A real kubelet needs three things around it: a container runtime, a pod network, and a port on which
the API server can ask for logs and exec. A control plane and a joined node set these up in the same
way. Containers outlive the process, so that a restart disturbs no pod, and so they must also be
stoppable when there is no kubelet.

Read `containers` first, then `networking` and `kubelet_api`. `stopping` and `abandoned_pods` take a
node down, `images` serves `kubeling images`, and `rootless` does all of it without root.

Upstream: `Run`, in cmd/kubelet/app/server.go.
Differs: upstream's kubelet expects a runtime and a network plugin to be there. Here the same
process starts a containerd of its own, and builds the network.
"""
