"""The optima of a table's likelihood, their standard errors, and what they warn of."""
