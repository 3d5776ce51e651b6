"""The controllers of accounts, roles and certificates."""

from kubeling.controllers.identity.service_account import ServiceAccountController

CONTROLLERS = (ServiceAccountController,)
