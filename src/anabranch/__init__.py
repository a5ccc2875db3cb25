"""Sample discrete objects in proportion to a reward."""
