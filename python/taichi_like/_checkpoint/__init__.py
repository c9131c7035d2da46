"""Saving the state of a simulation, and restarting from it. docs/checkpoints.md has the format."""
