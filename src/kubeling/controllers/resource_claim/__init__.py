"""The controllers of resource claims and of old tokens."""
