"""Gives namespaces their default ServiceAccount, and looks after tokens that are kept in Secrets.

Every pod runs as a ServiceAccount. Its token is normally short-lived, fetched by the kubelet, and
stored nowhere. The older kind, a Secret with a token that never expires, is still made for whoever
asks.

Read `controller.py` (the `default` account), `tokens.py` (filling such Secrets) and
`legacy_token_cleaner.py` (retiring the forgotten ones).

Upstream: pkg/controller/serviceaccount.
Differs: the two controllers of tokens start only once there is a token Secret.
"""
