"""Text, figures and the report. They take values, and compute no statistics."""
