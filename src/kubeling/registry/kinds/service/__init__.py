"""Service, with its addresses and its endpoints."""

from kubeling.registry.kinds.service.endpoints import ENDPOINT_SLICE, ENDPOINTS_KIND
from kubeling.registry.kinds.service.own_service import keep_own_service
from kubeling.registry.kinds.service.ranges import IP_ADDRESS, SERVICE_CIDR
from kubeling.registry.kinds.service.repair import ClaimRepair
from kubeling.registry.kinds.service.service import SERVICE

KINDS = (SERVICE, ENDPOINTS_KIND, ENDPOINT_SLICE, IP_ADDRESS, SERVICE_CIDR)
KEEPERS = (keep_own_service, ClaimRepair)
