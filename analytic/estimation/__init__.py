"""Maximum likelihood: the search for it, and the information at it."""
