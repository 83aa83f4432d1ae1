"""Structural models: factors and columns in one vector v = m + Av + u, with u ~ N(0, S).

Begin with `equations`, which gives the distribution of x (3.6) and of z given x (3.7) for any such
model. `cells` fills m, A and S from a table of parameters, and the rest estimates that table.
"""
