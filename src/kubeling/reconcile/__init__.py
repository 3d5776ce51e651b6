"""What every controller is built on."""
