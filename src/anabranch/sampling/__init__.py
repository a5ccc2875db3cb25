"""Walks, and the sources of training trajectories."""
