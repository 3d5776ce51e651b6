"""The HTTPS API of a kubelet, for API servers in other processes and for monitoring."""
