"""What a container needs to start and to be checked."""
