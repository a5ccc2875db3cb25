"""A distribution over DAGs whose log-score is a sum over nodes."""
