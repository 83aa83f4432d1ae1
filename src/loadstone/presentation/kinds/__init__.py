"""The words for each kind of fit: its way of observing x, its structure and its kind of result.

Each file has a protocol, a class for each kind, and the one function that chooses among them. The
methods paragraph, the tables, the printout and the report ask these, and never what a fit is.
"""
