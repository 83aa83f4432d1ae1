"""Columns that show only a category: the interval in which a normal response lies."""
