"""Bytes to plain records."""
