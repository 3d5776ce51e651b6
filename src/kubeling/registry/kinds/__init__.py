"""The built-in kinds: for each, what the API server fills in, refuses, warns of and shows.

Every kind takes the same write path (rest/writing.py), so a kind is only a declaration, a `Kind`.
Its `defaults` fill in a body, `prepare` sets what the server decides, `validate` finds what is
wrong, and `columns` are what `kubectl get` prints. Nothing here makes an object take effect:
controllers, the scheduler and the kubelet do that.

Clients match on the paths and the wording of errors. So these are Kubernetes' own, even where they
are misspelt or point at the wrong field.

Read coordination.py first, the shortest kind, then apps/deployment.py and the pod package.
built_in.py lists all kinds, and gates.py drops the fields of features that are off.

Upstream: a strategy.go for each kind, under pkg/registry; its defaults and validation, under
pkg/apis; its columns, in pkg/printers/internalversion/printers.go.
Differs: those four parts stand together in one module. There are no internal types: rules work on
the versioned object, as a plain dict.
"""
