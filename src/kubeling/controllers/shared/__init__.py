"""The controllers that keep pods running: ReplicaSets, StatefulSets, DaemonSets and their kin."""
