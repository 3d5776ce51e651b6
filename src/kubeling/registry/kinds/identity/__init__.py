"""The kinds of the authentication, authorization, certificates and rbac groups."""
