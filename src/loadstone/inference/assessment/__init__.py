"""How well a fitted model suits its table, and measures its factors."""
