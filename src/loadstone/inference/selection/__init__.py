"""How many factors a table has."""
