"""Measurements of loadstone's speed, memory and error rates. Run `python -m benchmarks --help`."""
