"""Where containers run: in containerd, or nowhere but in a simulation."""
