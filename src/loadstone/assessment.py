"""The type that `Fit.predictive_check` returns."""

from loadstone.inference.assessment import PredictiveCheck

__all__ = ["PredictiveCheck"]
