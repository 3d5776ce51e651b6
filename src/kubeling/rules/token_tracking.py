"""The labels that record the use of service account tokens in Secrets. Each holds a date.

Such a token never expires. So the API server notes when each was last used, and a controller
invalidates those that have long been idle.

Upstream: `LastUsedLabelKey`, in pkg/serviceaccount.
"""

TOKEN_LAST_USED = "kubernetes.io/legacy-token-last-used"
TOKEN_INVALID_SINCE = "kubernetes.io/legacy-token-invalid-since"
TOKEN_TRACKING = ("kube-system", "kube-apiserver-legacy-service-account-token-tracking")
"""The key of the ConfigMap that says since when use has been recorded."""
