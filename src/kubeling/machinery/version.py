"""The Kubernetes release that Kubeling answers as."""

MAJOR, MINOR, PATCH = "1", "34", "3"
GIT_VERSION = f"v{MAJOR}.{MINOR}.{PATCH}"
