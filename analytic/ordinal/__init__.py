"""Columns that show only a category: their link, and z integrated out numerically."""
