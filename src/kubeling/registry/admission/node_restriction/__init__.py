"""The NodeRestriction plugin."""
