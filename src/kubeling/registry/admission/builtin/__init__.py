"""The plugins that fill in defaults and enforce a namespace's policies."""
