"""Serves the verbs, discovery and health."""
