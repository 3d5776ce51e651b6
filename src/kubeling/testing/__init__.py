"""The pytest plugin, and the stand-ins for controller-runtime's envtest."""
