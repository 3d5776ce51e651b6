"""Configuration and wiring: the only package that knows every component."""
