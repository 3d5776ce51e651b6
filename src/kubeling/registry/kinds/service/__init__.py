"""Service, with its addresses and its endpoints."""
