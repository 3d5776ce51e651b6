"""The plugins that care who asks, or as whom a pod will run."""

from kubeling.registry.admission.identity.certificates import (
    CertificateApproval,
    CertificateSigning,
    CertificateSubjectRestriction,
)
from kubeling.registry.admission.identity.node_restriction import NodeRestriction
from kubeling.registry.admission.identity.role_escalation import RoleEscalation
from kubeling.registry.admission.identity.service_account import ServiceAccount
from kubeling.registry.admission.plugin import Plugin

PLUGINS: tuple[type[Plugin], ...] = (
    CertificateApproval,
    CertificateSigning,
    CertificateSubjectRestriction,
    NodeRestriction,
    RoleEscalation,
    ServiceAccount,
)
