"""Encrypts objects on their way to a store, so that a stolen disk or backup gives no Secrets away.

Each resource has a list of keys. The first one writes, and all of them read, because a stored value
begins with the name of its key: `k8s:enc:aesgcm:v1:key1:`. A key is rotated by putting a new one
first. What an older key wrote is then stale, and the old key can go once all that is written anew.

Only the stores know of this. The watch cache, and so all above it, holds plain objects. A snapshot
holds values as they are stored, so a backup is encrypted too, and is made without any key.

Read `settings`, then `keyring`. `ciphers` has the algorithms.

Upstream: `Transformer`, in staging/src/k8s.io/apiserver/pkg/storage/value.
Differs: a start rewrites what is stale, and is refused if any object cannot be read. Kubernetes
leaves the first to the administrator, and fails each request for such an object. There is no KMS.
"""
