"""OpenAPI v2 and v3. Clients read it to validate, to compute patches and for `kubectl explain`.

Read `schemas`, which describes the objects, and `operations`, which describes the URLs. `v3` writes
both out as they are, and `v2` in the older dialect, which `gnostic` can encode as protobuf.
`descriptions` finds the prose, and `own_words` has the little that is missing there.

Upstream: the definitions in pkg/generated/openapi, and for custom resources the builder in
staging/src/k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder.
Differs: all is made from the schema table when first asked for. Operations and their parameters
have no descriptions.
"""
