"""The Kubernetes API over HTTP: routes, encodings, discovery and streams."""
