"""Network plumbing that knows nothing of Kubernetes objects."""
