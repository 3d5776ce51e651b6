"""What a bearer token proves."""

ISSUER = "https://kubernetes.default.svc.cluster.local"
"""Of bound tokens. It is also the audience that stands for the API server."""
PRIVATE_CLAIMS = "kubernetes.io"
EXTRA_PREFIX = "authentication.kubernetes.io/"
CREDENTIAL_ID = f"{EXTRA_PREFIX}credential-id"
