"""Marginals and log Z of a graphical model."""
