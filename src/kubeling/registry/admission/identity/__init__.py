"""The plugins that care who asks, or as whom a pod will run."""
