"""Monte Carlo DAG Search, which knows no environment and no network."""
