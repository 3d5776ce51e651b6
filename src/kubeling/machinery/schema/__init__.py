"""The generated table of API types, and all that is driven by it."""
