"""Turns a Policy in the configuration into an open audit log.

Upstream: `AuditOptions.ApplyTo`, in staging/src/k8s.io/apiserver/pkg/server/options/audit.go.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from kubeling.clock import Clock

if TYPE_CHECKING:
    from kubeling.assembly.configuration import Configuration
    from kubeling.registry.audit.record import Auditor

AUDIT_LOG = "audit.log"


def chosen_audit_log(configuration: "Configuration") -> Path | None:
    """The path that the configuration names. It is the first cluster's, and never a fork's."""
    path = configuration.audit_log and configuration.audit_log.path
    return Path(path).expanduser() if path else None


def open_auditor(
    configuration: "Configuration", path: Path | None, clock: Clock
) -> "Auditor | None":
    if configuration.audit_policy is None or path is None:
        return None
    from kubeling.registry.audit.log_file import AuditLog, LogFile
    from kubeling.registry.audit.record import Auditor

    log = LogFile(path, configuration.audit_log or AuditLog())
    return Auditor(configuration.audit_policy, log, clock)
