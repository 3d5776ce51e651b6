"""What a bearer token proves, and what others need to know to authenticate as the server does."""

ISSUER = "https://kubernetes.default.svc.cluster.local"
"""Of bound tokens. It is also the audience that stands for the API server."""
PRIVATE_CLAIMS = "kubernetes.io"
EXTRA_PREFIX = "authentication.kubernetes.io/"
FRONT_PROXY = "front-proxy-client"
"""The name in the certificate of the one client whose word an extension server takes for a user."""
