"""`kubeling up`: a cluster as a process of its own."""
