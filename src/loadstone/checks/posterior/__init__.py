"""Check any sampler's draws against any PyMC model, as PyTensor itself evaluates it."""
