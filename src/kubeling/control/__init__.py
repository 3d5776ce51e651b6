"""What a test does to a cluster: apply, wait, time, faults and forks."""
