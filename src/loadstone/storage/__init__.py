"""The saved fit: its schema, and reading and writing it."""
