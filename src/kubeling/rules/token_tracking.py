"""The marks by which the use of tokens in Secrets is followed. Each holds a date."""

TOKEN_LAST_USED = "kubernetes.io/legacy-token-last-used"
TOKEN_INVALID_SINCE = "kubernetes.io/legacy-token-invalid-since"
TOKEN_TRACKING = ("kube-system", "kube-apiserver-legacy-service-account-token-tracking")
"""The ConfigMap that says since when."""
