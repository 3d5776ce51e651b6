"""The controllers of accounts, roles and certificates."""

from kubeling.controllers.identity.root_ca import RootCaPublisher
from kubeling.controllers.identity.service_account import ServiceAccountController

CONTROLLERS = (RootCaPublisher, ServiceAccountController)
