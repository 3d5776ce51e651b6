"""The controllers of nodes, and of the pods that lose theirs."""
