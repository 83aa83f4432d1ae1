"""From a declared PyMC model to its aligned and diagnosed draws."""
