"""Plots of runs, and the HTML report."""
