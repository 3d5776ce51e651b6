"""The API server's own loops."""
