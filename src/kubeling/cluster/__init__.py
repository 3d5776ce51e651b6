"""Configuration and assembly: the only package that knows every part."""
