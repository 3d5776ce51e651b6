"""Kinds, and the verbs on them."""
