"""The state directory: all that a cluster keeps on disk, and the care that it needs.

It holds the objects (`state.db`), the keys (`keys.pem`), the settings of earlier starts
(`cluster.json`) and the volumes. Users move such a directory, lose a file of it, or point it at a
folder that has other things in it. None of that may lead to an empty cluster that passes for the
old one, or to the deletion of somebody else's files.

Read `directory` and `facts` first, then `inventory` (which files are ours). `lost_files`,
`moved_directory` and `restore_commit` guard a start. The rest serve one feature each: `remembered`
for `--config`, `shared_store` for etcd, and `kubeconfig_files` for `--kubeconfig`.

Upstream: none; kubeadm spreads the same over /etc/kubernetes, /var/lib/etcd and /var/lib/kubelet.
Differs: one folder holds it all, so a machine can have several clusters.
"""
