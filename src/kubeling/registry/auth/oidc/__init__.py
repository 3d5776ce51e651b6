"""Logins through OpenID Connect: tokens that an issuer outside the cluster has signed.

A company does not want to hand out a certificate for each person and cluster. Its identity provider
signs a short-lived token, which says who its holder is. The API server fetches the provider's
public keys, checks the token with them, and makes a user from its claims. It never calls the
provider about a token, so a token cannot be revoked before it expires.

Read `settings`, then `authenticator`, which takes keys from `issuer_keys` and leaves the claims to
`claims`. `expressions` compiles the CEL in both.

Upstream: `jwtAuthenticator`, in staging/src/k8s.io/apiserver/plugin/pkg/authenticator/token/oidc.
Differs: an issuer is first called when one of its tokens comes. Distributed claims are refused.
"""
