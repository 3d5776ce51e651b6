"""Making this machine a node of a cluster that runs elsewhere."""
