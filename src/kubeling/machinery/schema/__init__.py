"""What fields each API type has, and all that follows from that.

Kubernetes' behaviour follows from its Go structs: an unknown field is dropped, `replicas: "3"` is
refused, and an empty list is not sent back. Here those structs are rows of `table.json`, which
scripts/generate_schema.py writes from the Go sources. A row has each field's name, type, protobuf
number, list type and default. Decoding, protobuf, patches and OpenAPI all read the same rows.

Read `catalog` (the table as objects), `decoding` with `scalars`, `defaulting`, and `spelling`.

Upstream: the types in staging/src/k8s.io/api, and the code that is generated from them.
Differs: one walker for each job interprets the table, where Go has generated code for each type.
"""
