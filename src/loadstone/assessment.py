"""The type that `Fit.predictive_check` returns."""

from loadstone.inference.assessment.adequacy import PredictiveCheck

__all__ = ["PredictiveCheck"]
