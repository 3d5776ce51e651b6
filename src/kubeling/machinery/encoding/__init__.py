"""Turns the bytes of a request or a manifest into JSON values, and back.

kubectl sends JSON, people write YAML, and Go clients send protobuf. Each parser here gives the same
plain values, and raises ValueError on bad input. Input comes from anybody, and all requests share
one event loop, so the parsers bound how deep and how large a value may be.

Read `json_text` first, which has those bounds, then `yaml_text`, `documents`, `protobuf` and
`protobuf_writing`.

Upstream: the serializers, in staging/src/k8s.io/apimachinery/pkg/runtime/serializer.
Differs: values may nest 128 levels deep, where Kubernetes takes 10,000.
"""
