"""Authentication and authorization: who is calling, and whether they may.

Authentication turns a credential into a user, which is a name and some groups. This package does
that for bearer tokens; `apiserver/filters` does it for client certificates. Authorization then
answers one question, such as "may alice `list` `pods` in `default`?". It sees the user and the URL,
never the body. Nothing is allowed unless an authorizer allows it, and no rule can deny.

Both are here, below HTTP, because more than the HTTP server needs them. TokenReviews,
SubjectAccessReviews, admission plugins and CEL expressions all ask the same questions.

Read `attributes.py` for the question and `authorizer.py` for who answers it, then `rbac.py`,
`node_authorizer.py` and `node_relations.py`. For tokens, read `service_account_tokens.py` and
`bootstrap_tokens.py`, and `oidc` for those of outside issuers. `default_roles.py`, `openid.py` and
`published.py` make what a cluster starts with and publishes.

Upstream: `Authorizer`, in staging/src/k8s.io/apiserver/pkg/authorization/authorizer; the
authorizers and the authenticator of bootstrap tokens are in plugin/pkg/auth.
Differs: the authorizers are always Node and RBAC, as under kubeadm. There are no webhooks for
either step, and no file of static tokens.
"""
