"""The rules of Kubernetes objects. Nothing here does I/O, beyond reading the schema table."""
