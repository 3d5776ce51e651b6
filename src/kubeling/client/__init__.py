"""How the parts reach the cluster: the client protocol, informers, plans and their manager."""
