"""Joins the two sides: runs the PyMC models, and has their draws judged against `analytic`."""
