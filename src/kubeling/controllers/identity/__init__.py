"""The controllers of accounts, roles and certificates."""

from kubeling.controllers.identity.aggregation import AggregationController
from kubeling.controllers.identity.certificates import (
    ApprovingController,
    CleanerController,
    SigningController,
)
from kubeling.controllers.identity.root_ca import RootCaPublisher
from kubeling.controllers.identity.service_account import ServiceAccountController
from kubeling.controllers.identity.token_secrets import TokenController

CONTROLLERS = (
    AggregationController,
    ApprovingController,
    CleanerController,
    RootCaPublisher,
    ServiceAccountController,
    SigningController,
    TokenController,
)
