"""Certificates and keys. Nothing here does I/O."""
