"""Audit policies, and reading the log that they give."""

import json


def policy(*rules, **fields):
    return {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules, **fields}


def audit_log(**fields):
    return {"apiVersion": "kubeling.io/v1", "kind": "AuditLog", **fields}


def events_in(log):
    """A last line that is still being written is left out."""
    return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]


def completed(log, user=None, resource=None):
    return [
        event
        for event in events_in(log)
        if event["stage"] == "ResponseComplete"
        and user in (None, event["user"].get("username"))
        and resource in (None, event.get("objectRef", {}).get("resource"))
    ]
