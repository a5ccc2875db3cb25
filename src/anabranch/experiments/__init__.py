"""The experiments of the MCDS paper."""
