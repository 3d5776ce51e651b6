"""The names that those who make credentials and those who check them must agree on."""

ISSUER = "https://kubernetes.default.svc.cluster.local"
"""The `iss` of bound tokens. It is also the audience that stands for the API server."""
PRIVATE_CLAIMS = "kubernetes.io"
"""The claim that holds a token's namespace, its account and the object that it is bound to."""
EXTRA_PREFIX = "authentication.kubernetes.io/"
FRONT_PROXY = "front-proxy-client"
"""The name in the certificate of the one client whose word an extension server takes for a user."""
