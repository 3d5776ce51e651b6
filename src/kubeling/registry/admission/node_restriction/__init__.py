"""The NodeRestriction plugin: a kubelet may write only what concerns its own node.

Whoever breaks into one machine has its kubelet's credentials. The Node authorizer lets every
kubelet create pods and update nodes, because it sees only the URL. With that alone, a kubelet could
create a pod that mounts any Secret, or give its node a label that draws sensitive workloads to it.
This plugin looks into the body, and refuses such writes.

Read `plugin.py`, then `writes.py`, which has a rule for each resource, and `pods.py`.

Upstream: `Plugin`, in plugin/pkg/admission/noderestriction.
Differs: it is on by default, as under kubeadm; kube-apiserver alone leaves it off. A node may
remove one annotation from a volume of the built-in storage class, to say that it has made its
directory.
"""
