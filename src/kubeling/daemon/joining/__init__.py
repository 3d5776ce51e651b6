"""`kubeling token` and `kubeling join`: making this machine a node of a cluster elsewhere.

At first neither side has reason to trust the other, and one token settles both. It has the
fingerprint of the cluster's authority, by which the node knows the right server before it sends any
secret. It also has a short-lived password, with which the node asks for a certificate of its own.
From then on the node uses that certificate, and renews it with itself.

Read `main` first. `tokens` and `token_creation` are the token, `enrolment` trades it for a
certificate, `link` finds an API server that works, and `connection` keeps all that up to date.

Upstream: `kubeadm join`, in cmd/kubeadm/app/cmd/join.go, and TLS bootstrapping, in
pkg/kubelet/certificate/bootstrap.
Differs: the token carries the servers and the fingerprint, which kubeadm takes as separate
arguments. A node changes to another API server by itself, so no load balancer is needed.
"""
