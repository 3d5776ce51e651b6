"""The controllers. Each computes a plan from objects and the time; the manager carries it out."""
