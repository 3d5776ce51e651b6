"""The controllers that tell which pods stand behind each Service."""
