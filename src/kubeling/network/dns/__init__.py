"""Cluster DNS, to version 1.1.0 of the Kubernetes DNS specification.

A pod asks 10.96.0.10 for `web.default.svc.cluster.local`, and gets the Service's cluster IP. The
node's rules send the query to a server in the node's own process, which answers from its informers.
Names outside the cluster are passed on to the machine's name servers.

Read `zone` (which names exist), `answering` (query to reply), `upstream` (other names), `server`
(sockets), `wire` (bytes) and `service` (the Service `kube-dns`).

Upstream: none; CoreDNS does this job, and cmd/kubeadm/app/phases/addons/dns installs it.
Differs: there is no DNS pod, Deployment or Corefile. Each node answers its own pods.
"""
