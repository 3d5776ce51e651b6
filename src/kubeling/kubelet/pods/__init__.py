"""The workers that keep pods in step with their specs."""
