"""The controllers. Each computes a plan from objects and the time; the runner carries it out."""
