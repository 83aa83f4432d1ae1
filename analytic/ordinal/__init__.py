"""Columns that show only a category: the probit model, with z integrated out numerically."""
