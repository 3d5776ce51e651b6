"""The controllers that give claims their volumes, and volumes their nodes."""
