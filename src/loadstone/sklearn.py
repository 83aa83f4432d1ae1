"""scikit-learn transformers over `fit`. They need the extra: install loadstone[sklearn]."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from loadstone.api.fitting import fit
from loadstone.api.result import solution_of
from loadstone.core.arguments import as_count
from loadstone.core.arrays import Array

__all__ = ["PPCA", "FactorAnalysis"]


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        n_components: int = 1,
        *,
        method: str = "ml",
        rotation: str = "varimax",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.rotation = rotation
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the model to the rows of X."""
        x = self._check(X, reset=True, ensure_min_samples=3, ensure_min_features=2)
        q = as_count(self.n_components, "n_components")
        seed = int(check_random_state(self.random_state).randint(2**31))
        model = self._model_of(x.shape[1])
        self.fit_ = fit(
            x, q, method=self.method, rotation=self.rotation, seed=seed, progress=False, **model
        )
        parameters = solution_of(self.fit_).parameters
        self.components_ = parameters.loadings.T
        self.mean_ = parameters.intercept
        self.noise_variance_ = parameters.noise_variance
        self._n_features_out = q
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the mean of z for each row (equation 3.7), which is not a projection."""
        x = self._check(X)
        return np.array(self.fit_.scores(x).iloc[:, : self._n_features_out])

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return μ + Λz for each row of scores (equation 3.3)."""
        check_is_fitted(self)
        return np.asarray(self.mean_ + check_array(X) @ self.components_)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row's observed cells."""
        x = self._check(X)
        return np.array(self.fit_.log_density(x))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _model_of(self, n_features: int) -> dict[str, Any]:
        """Return the arguments of `fit` that name the model."""
        raise NotImplementedError

    def _check(self, X: ArrayLike, reset: bool = False, **limits: int) -> Any:
        if not reset:
            check_is_fitted(self)
        return validate_data(
            self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan", **limits
        )


class FactorAnalysis(_Transformer):
    """Factor analysis as a transformer that accepts NaN.

    Parameters
    ----------
    n_components : int
    method, rotation : str
        As for `loadstone.fit`, but maximum likelihood by default.
    random_state : int, optional
        Seeds NUTS.

    Attributes
    ----------
    fit_ : loadstone.Fit
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
    noise_variance_ : array of shape (n_features,)
    """

    def _model_of(self, n_features: int) -> dict[str, Any]:
        if n_features > 2:
            return {"model": "fa"}
        # Two columns have a whole curve of equally good solutions. Take the one on it that gives
        # them the same uniqueness, which is PPCA of the standardised columns.
        return {"model": "ppca", "standardize": True}


class PPCA(_Transformer):
    """Probabilistic PCA as a transformer that accepts NaN, with `FactorAnalysis`'s interface."""

    def _model_of(self, n_features: int) -> dict[str, Any]:
        return {"model": "ppca"}
