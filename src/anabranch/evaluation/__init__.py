"""Exact and estimated measures of a sampler."""
