"""Prepare a declared model for NUTS: its symmetry, its starts and its coordinates."""
