"""Claims, shares and CSI volumes on a node."""
