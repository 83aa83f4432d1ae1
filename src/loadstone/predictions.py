"""The type that `Fit.impute` and `Fit.reconstruct` return."""

from loadstone.inference.predictions import Prediction

__all__ = ["Prediction"]
