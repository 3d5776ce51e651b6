"""What all of the kubelet's packages work with."""
