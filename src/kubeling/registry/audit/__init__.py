"""The audit log: who asked the API for what, and what came of it.

A request is written down at up to three *stages*: when it has been received, when the reply to a
watch or a stream has started, and when the reply is complete. Each is one line of JSON, and all
have the same `auditID`. A *level* says how much goes into a line: only the metadata, the request's
body too, or both bodies.

    policy      picks the level and the stages for a request
    record      gathers one request's facts, and writes its events
    log_file    appends them, and rotates the file

Requests come two ways. `apiserver/filters/audit.py` records those over HTTPS, and
`registry/audited_client.py` those of the components in this process. Admission adds its findings
through `Request.annotate`. A cluster without a Policy imports none of this.

Upstream: staging/src/k8s.io/apiserver/pkg/audit.
Differs: the only backend is a file.
"""
