"""The core group, which is served under /api/v1 and has no name.

Each module is one kind and can be read alone; config_map.py is the simplest. Pod, Service and
Endpoints belong to this group too, but have packages of their own.

Upstream: pkg/registry/core; pkg/apis/core/validation/validation.go.
Differs: ComponentStatus probes nothing, since the components share the API server's process.
"""
