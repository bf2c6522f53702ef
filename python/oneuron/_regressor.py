"""The scikit-learn regressor."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from . import _native
from ._activations import Activation
from ._estimator import Columns, Neuron, Setting, Start
from ._fits import Fits


class NeuronRegressor(RegressorMixin, Neuron):  # type: ignore[misc]
    """The model y ≈ scale·σ(x·w + intercept) + offset, fitted with no starting values.

    Parameters
    ----------
    activation : str, callable, pair of arrays, or a list of those
        A named curve such as ``"hill"``, an activation such as ``"silu"``, a formula in z such as ``"exp(-z^2)"``,
        or ``"spline"`` to learn the link. Semicolons add terms, as in ``"gaussian; line"``. A function, or a table
        (z, σ), is approximated. Of a list, the best is fitted.
    fit_intercept, fit_scale, fit_offset : bool
        Whether to fit each. A fixed intercept or offset is 0, and a fixed scale is 1. By default all are fitted, but
        ``"sigmoid"`` under the binomial loss and ``"exp(z)"`` under Poisson's have no scale or offset, as in a GLM.
    loss : str
        What is minimised. Under each, the model's output is the mean of y.
    alpha : float or "cv"
        The strength of the penalty on the weights, as in scikit-learn, or ``"cv"`` to choose it along a path.
    l1_ratio : float
        The lasso's fraction of the penalty: 0 is ridge, and 1 is lasso.
    solver : str
        ``"auto"`` searches for the best minimum. ``"gd"``, ``"riemannian"`` and ``"sgd"`` are the paper's methods,
        which stop at the first local minimum.
    effort : float
        How hard to search when the evidence calls for it. At 0, the first minimum is kept.
    random_state : int, RandomState, Generator or None
        The seed of every random choice.
    n_jobs : int or None
        The maximum number of threads; None is all cores. Results do not depend on it.
    parameters : dict or None
        A setting for some parameters, by name: a number fixes one, ``(low, high)`` bounds it, with None for an open
        end, ``"free"`` frees it, and another's name ties the two. Such a name may appear in a formula.
    log, linear : column or list of columns, by name or number
        Those that are replaced by their natural logarithms, and those that are added linearly, outside σ.
    n_neurons : int or "auto"
        How many times the first term is repeated.

    Attributes
    ----------
    parameters_ : dict
        The estimate of each parameter by its name, such as ``"ec50"``.
    coef_, intercept_, scale_, offset_
        The neuron's own parameters, in the units of the data. In a sum, the first three have a row for each term.
    n_neurons_ : int
        The number of terms.
    features_ : list of str
        The name of each weight. The indicators of text columns come last.
    status_ : str
        ``"exact"``, ``"converged"``, ``"doubtful"`` or ``"stopped"``. The last two come with a warning.
    notes_ : list of str
        Messages on anything unusual in the data or the result.
    stage_ : str
        The search stage that produced the best starting point.
    n_iter_ : int
        The iterations from that start to the result.
    rss_, rms_error_, r2_, deviance_ : float
        The residual sum of squares, the RMS error, R² and the deviance on the rows that were fitted.
    chi_square_, reduced_chi_square_ : float or None
        χ², and χ² for each degree of freedom, if `sigma` was given.
    aic_, bic_ : float or None
        Akaike's and the Bayesian information criterion.
    activation_, comparison_
        The activation that was fitted, and the ranking if there were several.
    alpha_, path_
        The strength of the penalty, and the cross-validated loss of each that was tried.
    fits_ : Fits
        If y had several columns: what `fit_many` returns. Then `parameters_`, the neuron's own parameters, `status_`,
        `rss_` and `r2_` have an entry for each target.

    Examples
    --------
    >>> x = np.linspace(640, 680, 200)[:, None]
    >>> y = 900 * np.exp(-((x[:, 0] - 656.3) / 0.8) ** 2) + 50
    >>> model = NeuronRegressor("gaussian").fit(x, y)
    >>> model.status_, round(model.parameters_["center"], 6)
    ('exact', 656.3)
    """

    fits_: Fits

    def __init__(
        self,
        activation: Activation | Sequence[Activation] = _native.DEFAULT_ACTIVATION,
        fit_intercept: bool = True,
        fit_scale: bool | None = None,
        fit_offset: bool | None = None,
        loss: Literal["squared", "huber", "poisson", "binomial"] = "squared",
        alpha: float | Literal["cv"] = 0.0,
        l1_ratio: float = 0.0,
        solver: str = "auto",
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        n_jobs: int | None = None,
        effort: float = 1.0,
        parameters: Mapping[str, Setting] | None = None,
        log: Columns = None,
        linear: Columns = None,
        n_neurons: int | Literal["auto"] = 1,
    ) -> None:
        self.activation = activation
        self.fit_intercept = fit_intercept
        self.fit_scale = fit_scale
        self.fit_offset = fit_offset
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.solver = solver
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.effort = effort
        self.parameters = parameters
        self.log = log
        self.linear = linear
        self.n_neurons = n_neurons

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """The model's mean for each row of X. A warning counts the rows far outside those that were fitted.

        Outside the activation's domain it is NaN, also with a warning.
        """
        predict, column_count = (
            (self._predict_multi_target, len(self.fits_)) if self._is_multi_target() else (self._predict_means, None)
        )
        means: NDArray[np.float64] = self._dispatch_predict(X, predict, np.float64, column_count)
        return means

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions for these rows."""
        return self._compute_score(r2_score, X, y, sample_weight)

    @property
    def parameters_(self) -> dict[str, Any]:
        """The estimate of each parameter by its name, and of what follows from a named curve."""
        return self.fits_.parameters if self._is_multi_target() else super().parameters_

    def summary(self) -> str:
        """The formula, weights, R², status and notes, as the command prints them."""
        return repr(self.fits_) if self._is_multi_target() else super().summary()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `oneuron predict` reads. So does `load`, if there is one target."""
        if self._is_multi_target():
            self.fits_.save(path)
        else:
            super().save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "binomial")
        tags.target_tags.multi_output = True
        return tags

    def _is_multi_target(self) -> bool:
        return "fits_" in self.__dict__

    def _fit_native(self, X: Any, y: Any, roles: dict[str, Any], start: Start | None) -> None:
        if self._is_multi_target():
            self._clear_fitted_attributes()
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if len(shape) != 2 or shape[1] == 1:
            return super()._fit_native(X, y, roles, start)
        if start:
            raise ValueError("several targets take no coef_init")
        self._clear_fitted_attributes()
        self.fits_ = fits = Fits(self, X, y, None, roles, {"shared": [], "errors": None}, progress=False)
        if "skipped" in fits.status:
            raise KeyboardInterrupt
        if (fits.status == "failed").all():
            raise ValueError(fits.notes[0])
        self.__dict__ |= {name: value for name, value in vars(fits._settings).items() if name.endswith("_in_")}
        self.coef_, self.intercept_, self.scale_, self.offset_ = fits.coef, fits.intercept, fits.scale, fits.offset
        self.status_, self.rss_, self.r2_ = fits.status, fits["rss"], fits["r2"]
        self.notes_ = [f"Target {fits.target[fit]}: {note}" for fit, note in fits.notes.items()]
        return None

    def _clear_fitted_attributes(self) -> None:
        """Single-target and multi-target fits set different attributes."""
        self.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}

    def _format_warning(self) -> str | None:
        if not self._is_multi_target():
            return super()._format_warning()
        untrusted = np.flatnonzero(~np.isin(self.status_, ["exact", "converged"]))
        if not untrusted.size:
            return None
        first = int(untrusted[0])
        target, note = self.fits_.target[first], self.fits_.notes[first]
        return f"{untrusted.size} fit(s) are not to be trusted. Target {target}: {note}"

    def _predict_multi_target(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.fits_.predict(X)

    def _get_model(self) -> _native.Model:
        if self._is_multi_target():
            raise ValueError("this needs a fit of one target; `fits_` has the errors and the report of several")
        return super()._get_model()

    def _get_loss(self) -> str:
        return self.loss

    def _restore_settings(self, fields: dict[str, Any], settings: dict[str, Any]) -> None:
        super()._restore_settings(fields, settings)
        self.loss = settings["loss"]
        self.fit_scale, self.fit_offset = settings["free"]["scale"], settings["free"]["offset"]
