"""Compiled loops that give a likelihood with its gradient, faster than its graph does."""
