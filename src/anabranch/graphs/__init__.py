"""Environments as batches of integer rows: stepping, scoring, checking, enumerating."""
