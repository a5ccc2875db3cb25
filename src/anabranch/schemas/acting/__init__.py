"""Acting in an environment: exploring, probing and planning."""
