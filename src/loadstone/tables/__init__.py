"""From what a user has, in a file, in memory or in Dask, to a checked table."""
