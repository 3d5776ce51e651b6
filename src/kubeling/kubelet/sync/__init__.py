"""What a pod needs next. Nothing here does I/O."""
