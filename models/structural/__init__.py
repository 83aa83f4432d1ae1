"""Structural models in PyMC: v = m + Av + u, with u ~ N(0, S), in each group.

`unknowns` declares a table's unknowns with their priors, and `matrices` puts them in their places.
`rows` observes x, with z explicit or integrated out, and `moments` does so from the rows' moments.
`block` joins these, and `coordinates` lays out the unknowns for NUTS.
"""
