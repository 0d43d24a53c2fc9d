"""Users' files in, and the simulator."""
