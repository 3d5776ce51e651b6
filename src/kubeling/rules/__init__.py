"""What components must agree on about particular kinds."""
