"""The controllers of accounts, roles and certificates."""
