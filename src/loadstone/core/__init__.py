"""What every layer shares: names, errors, argument checks, limits and settings. No statistics."""
