"""Turn all draws to one orientation of the factors, so that their summaries mean something."""
