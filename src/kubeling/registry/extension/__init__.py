"""Extension servers: the groups that APIServices delegate."""

from kubeling.registry.extension.availability import Availability
from kubeling.registry.extension.registration import Registration

KEEPERS = (Registration, Availability)
