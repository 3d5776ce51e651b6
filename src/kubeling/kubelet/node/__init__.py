"""The node itself: heartbeats, admission and eviction."""
