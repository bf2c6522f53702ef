"""Many fits in one call."""

from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _convert, _native
from ._activations import Activation
from ._fits import Fits
from ._regressor import NeuronRegressor


def fit_many(
    X: ArrayLike,
    y: ArrayLike,
    activation: Activation | Sequence[Activation] = _native.DEFAULT_ACTIVATION,
    groups: ArrayLike | None = None,
    *,
    shared: str | Sequence[str] = (),
    errors: bool | Literal["classical", "profile", "sandwich", "bootstrap"] = False,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Fits:
    """Fit one model to each column of y, to each group of rows, or both, with no starting values.

    Each fit equals a separate fit of its data. A NaN is left out of the fits that would use it, and a curve that cannot
    be fitted has the status ``"failed"``. Ctrl-C keeps the fits that are finished.

    Parameters
    ----------
    X : array or DataFrame
        The inputs. One column may be a vector.
    y : array or DataFrame
        The targets. It may be memory-mapped, or a Dask array, whose workers then fit a block of columns each.
    activation
        As for `NeuronRegressor`, whose other parameters are the `options`. Of a list, each fit takes the best.
    groups : array, DataFrame, or names of columns of X
        The label of each row's group. Groups are sorted in ascending order.
    shared : names
        Parameters that have one value in all the fits.
    errors, level
        The kind of standard errors to find along with the fits, and the level of the intervals. True is classical.
    sample_weight, counts, sigma, trials, exposure
        As for `NeuronRegressor.fit`: one for each row, or one for each entry of y.

    Examples
    --------
    >>> import numpy as np
    >>> time = np.linspace(0, 10, 50)
    >>> signals = np.exp(-time[:, None] / [1.0, 2.0, 4.0])
    >>> fit_many(time, signals, "decay").tau.round(6)
    array([1., 2., 4.])
    """
    roles = _convert.drop_none(
        sample_weight=sample_weight, counts=counts, sigma=sigma, trials=trials, exposure=exposure
    )
    batch_options = {
        "shared": shared.split(",") if isinstance(shared, str) else list(shared),
        "errors": "classical" if errors is True else errors or None,
        "level": level,
    }
    return Fits(NeuronRegressor(activation, **options), X, y, groups, roles, batch_options, progress)
