"""Gives each pending pod a node."""
