"""The priors of the parameters: our defaults, and the handling of a user's own."""
