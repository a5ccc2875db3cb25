"""Design in rounds: measurements in, a surrogate, and varied proposals out."""
