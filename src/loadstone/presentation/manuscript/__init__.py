"""A manuscript's tables and its methods paragraph."""
