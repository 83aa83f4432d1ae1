"""Ordinal columns without sampling: weighted least squares on their polychoric correlations.

Begin with `least_squares`, which fits any table of parameters. `factors` writes a factor model as
one, `adjusted` gives the standard errors and the test, and `estimates` gives the scores.
"""
