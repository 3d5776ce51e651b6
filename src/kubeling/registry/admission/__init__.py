"""Plugins that may change or refuse a write."""
