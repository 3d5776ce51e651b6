"""`kubeling backup`, `restore` and `recover`: a whole cluster in one file, and back.

A cluster is more than its objects. Without its keys no credential works, and without its volumes
the databases are empty. So a backup has all three, and can be taken while the cluster runs. A
restore keeps what it replaces, and a restore that is killed leaves either the old cluster or the
new one.

Read `file_format` first, then `backing_up` and `restoring`. `volume_archive` copies the files of a
volume, and `kubeling.daemon.state.restore_commit` makes the restore all or nothing.

Upstream: none; `etcdctl snapshot save` saves the objects, and tools such as Velero the volumes.
Differs: one command covers objects, keys and local volumes, and works on SQLite and etcd alike.
"""
