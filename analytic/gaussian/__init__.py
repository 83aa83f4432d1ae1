"""Columns that are observed as numbers: the closed forms under many draws, and their gradient."""
