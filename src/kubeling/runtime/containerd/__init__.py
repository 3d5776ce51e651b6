"""Real containers, through CRI, in a containerd that belongs to one state directory."""
