"""Judges of draws from any sampler. Nothing here imports PyMC or `loadstone.models`."""
