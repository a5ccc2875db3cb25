"""Marginals and log Z of a graphical model; the Bayesian networks behind a table."""
