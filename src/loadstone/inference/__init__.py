"""From a table to optima, draws and aligned draws, and what follows from them."""
