"""Run NUTS on a PyMC model. Nothing here knows what a factor is."""
