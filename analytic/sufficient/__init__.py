"""Rows reduced to the statistics on which a Gaussian likelihood depends."""
