"""A volume's directory as members of a POSIX tar archive, and back.

`tarfile` encodes and parses the headers. Its `add` and `extract` are not used, since they go by
whole paths, and a pod decides which parts of a path in its volume are links. They also drop holes
and extended attributes, and keep every member in memory.

Read `packing`, and then `unpacking`. `tar_format` has what they share.

Upstream: none; Kubernetes leaves copies of volumes to CSI drivers and to backup tools.
Differs: the copy is made file by file, so it needs no snapshots from the file system.
"""
