"""Plots and graph drawings, from plain arrays."""
