"""Columns that are observed as numbers: x given z is normal, and z can be integrated out."""
