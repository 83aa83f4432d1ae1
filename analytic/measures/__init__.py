"""How well a model fits, and how well its scales measure."""
