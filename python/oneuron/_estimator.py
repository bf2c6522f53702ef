"""The base class of the two scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _activations, _convert, _dask, _frames, _native, _results
from ._activations import Activation
from ._results import Inference, Reading, Record, Report

Setting = float | str | tuple[float | None, float | None]
Start = tuple[tuple[float, ...], float]
Columns = str | int | bool | Sequence[str | int] | None

_VALIDATION_OPTIONS: dict[str, Any] = {"dtype": _convert.FLOATS, "ensure_all_finite": False, "accept_sparse": "csr"}


@lru_cache(maxsize=128)
def _build_cached_request(
    start: Start | None, parameters: tuple[tuple[str, Setting], ...], **settings: Any
) -> _native.Request:
    spec = {name: settings[name] for name in ("log", "linear", "neurons", "loss", "alpha", "l1_ratio")}
    spec["free"] = {name: settings[f"fit_{name}"] for name in ("intercept", "scale", "offset")}
    spec["parameters"] = dict(parameters)
    options = {name: settings[name] for name in ("solver", "effort", "seed")}
    options["start"] = start and {"coef": start[0], "intercept": start[1]}
    return _native.Request(spec, options)


class Neuron(BaseEstimator):  # type: ignore[misc]
    activation: Activation | Sequence[Activation]
    fit_intercept: bool
    fit_scale: bool | None
    fit_offset: bool | None
    parameters: Mapping[str, Setting] | None
    log: Columns
    linear: Columns
    n_neurons: int | Literal["auto"]
    alpha: float | Literal["cv"]
    l1_ratio: float
    solver: str
    effort: float
    random_state: int | np.random.RandomState | np.random.Generator | None
    n_jobs: int | None
    activation_: str
    coef_: NDArray[np.float64]
    intercept_: Any
    scale_: Any
    offset_: Any
    status_: Any
    notes_: list[str]
    _fit_result: _native.Fit
    _native_model: _native.Model
    _encoding: _native.Encoding | None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        coef_init: ArrayLike | None = None,
        intercept_init: float = 0.0,
    ) -> Self:
        """Fit the rows of X to y. An array of float32 or float64 is read in place, with no copy.

        X may also be sparse, a DataFrame with labels, dates or durations, or a Dask array or DataFrame.

        Each row is one observation. `sample_weight` gives its precision relative to the others, in any unit, and
        `sigma` gives the error bar of its y instead. With `trials`, y is the number of successes, under the
        binomial loss. With `exposure`, y is a count and the model is its rate, under the Poisson loss. With any one
        of those, `counts` says how many times each row occurred, which equals repeating it.

        `coef_init` and `intercept_init` are the initial values to try first.
        """
        roles = _convert.drop_none(
            sample_weight=sample_weight, counts=counts, sigma=sigma, trials=trials, exposure=exposure
        )
        start = None if coef_init is None else (tuple(np.ravel(coef_init).tolist()), float(intercept_init))
        previous_state = self.__dict__.copy()
        try:
            self._fit_native(X, y, roles, start)
        except BaseException:
            # A fit that fails must not leave the old weights under new names.
            self.__dict__ = previous_state
            raise
        _results.emit_warnings([], self._format_warning(), stacklevel=2)
        return self

    def _format_warning(self) -> str | None:
        """The warning on a fit that is doubtful or stopped."""
        return self._native_model.format_warning()

    def _fit_native(self, X: Any, y: Any, roles: dict[str, Any], start: Start | None) -> None:
        activations = self._parse_activations()
        rows, names = self._convert_training_rows(X, y, roles)
        request = self._build_request(names, start)
        self._fit_result = _native.fit(rows, names, activations, request, self._encoding, self.n_jobs)
        self._fit_result.set_attributes(self.__dict__)

    def _parse_activations(self) -> list[_native.Activation]:
        return _activations.parse_activations(self.activation, tuple(self.parameters or ()))

    def _build_request(self, names: list[str] | None, start: Start | None) -> _native.Request:
        parameters = {
            name: _convert.convert_setting(name, setting) for name, setting in (self.parameters or {}).items()
        }
        for name, flag in (("scale", self.fit_scale), ("offset", self.fit_offset)):
            if flag:
                parameters.setdefault(name, "free")
        return _build_cached_request(
            fit_intercept=bool(self.fit_intercept),
            fit_scale=self.fit_scale is None or bool(self.fit_scale),
            fit_offset=self.fit_offset is None or bool(self.fit_offset),
            parameters=tuple(parameters.items()),
            log=_convert.resolve_column_names(self.log, names, self.n_features_in_),
            linear=_convert.resolve_column_names(self.linear, names, self.n_features_in_),
            neurons=self.n_neurons,
            loss=self._get_loss(),
            alpha=_convert.convert_alpha(self.alpha),
            l1_ratio=self.l1_ratio,
            solver=self.solver,
            effort=self.effort,
            seed=_convert.to_seed(self.random_state),
            start=start,
        )

    @property
    def parameters_(self) -> dict[str, float]:
        """The estimate of each parameter by its name, and of what follows from a named curve."""
        model = self._get_model()
        is_unmodified = model is self._native_model and hasattr(self, "stage_")
        return dict(self._fit_result.estimates() if is_unmodified else model.estimates())

    @property
    def link_(self) -> str:
        """The activation, for `analyze`. A learned one is a formula in the index, in standard deviations."""
        return self._get_model().standard_link()

    def infer(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        errors: Literal["classical", "profile", "sandwich", "bootstrap"] = "classical",
        level: float = 0.95,
    ) -> Report:
        """Standard errors and intervals, given the rows as they were fitted. They then show in `summary` and `report`.

        The result has the arrays `name`, `estimate`, `stderr`, `low` and `high`, in the order of `parameters_`, and
        their `covariance`. A parameter that the data do not determine has NaN there, and is named in `undetermined`.
        `is_profiled` says whether the intervals are profiles. It also has the fit's `notes`.
        """
        if not hasattr(self, "stage_"):
            check_is_fitted(self, "stage_")
        roles = _convert.drop_none(
            sample_weight=sample_weight, counts=counts, sigma=sigma, trials=trials, exposure=exposure
        )
        self._fit_result = self._fit_result.with_inference(self._convert_rows(X, y, roles), errors, level, self.n_jobs)
        self._native_model = self._fit_result.model()
        fields = self._fit_result.inference_to_dict()
        self.notes_ = list(fields["notes"])
        return Inference(fields, self._fit_result)

    def inverse(self, y: ArrayLike, level: float = 0.95) -> Reading:
        """For a curve of one column: the input at which it has each value of y, or NaN if it never does.

        After `infer` there are intervals too. They allow for the noise of that y, and for the error of the curve.
        """
        targets = np.asarray(y, dtype=np.float64)
        model = self._get_model()
        columns = model.predict_inverse(targets.ravel().tolist(), level, self.n_jobs)
        _results.emit_warnings([], model.format_warning(), stacklevel=2)
        return Reading(*(column.reshape(targets.shape) for column in columns))

    def bands(self, X: ArrayLike, level: float = 0.95) -> Record:
        """After `infer`: the arrays `prediction`, `mean_low`, `mean_high`, `new_low` and `new_high` for these rows.

        The last two are for a new row of average weight, error bar, trials or exposure.
        """
        model = self._get_model()
        bands = model.predict_bands(self._convert_inputs(X), level, self.n_jobs)
        _results.emit_warnings([], model.format_warning(), stacklevel=2)
        return Record(dict(bands))

    def summary(self) -> str:
        """The formula, weights, R², status and notes, as the command prints them."""
        check_is_fitted(self, "stage_")
        return self._fit_result.build_summary().to_text() + "".join(f"note: {note}\n" for note in self.notes_)

    def report(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Report:
        """The summary, with figures of these rows against the fitted curve, their residuals and the iterations."""
        check_is_fitted(self, "stage_")
        roles = _convert.drop_none(
            sample_weight=sample_weight, counts=counts, sigma=sigma, trials=trials, exposure=exposure
        )
        return Report(
            self._fit_result.to_dict(), self._fit_result.build_report(self._convert_rows(X, y, roles), self.n_jobs)
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `load` and `oneuron predict` read."""
        _native.Model(self._get_model().to_dict() | self._get_extra_fields()).save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """An estimator that predicts as the model in this file does, and has the settings that it was fitted with."""
        model, estimator = _native.Model.load(path), cls()
        model.set_attributes(estimator.__dict__)
        estimator._restore_settings(model.to_dict(), model.settings())
        estimator._encoding = _native.Encoding.from_model(model)
        estimator._set_input_columns(estimator._encoding.columns(), model.has_names())
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_loss(self) -> str:
        raise NotImplementedError

    def _inspect_targets(self, y: Any) -> None:
        """Inspect all the targets, or their Dask blocks, before they are converted."""

    def _set_input_columns(self, columns: Sequence[Any], has_names: bool) -> None:
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if has_names and all(isinstance(column, str) for column in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _convert_training_rows(self, X: Any, y: Any, roles: dict[str, Any]) -> tuple[_convert.Rows, list[str] | None]:
        """The rows, and the names of the features if they have any."""
        self._encoding = None
        if _convert.is_plain(X, 2) and _convert.is_plain(y, 1):
            self._set_input_columns(range(X.shape[1]), False)
            self._inspect_targets(y)
            return (_convert.to_borrowable(X), self._convert_targets(y), _convert.convert_roles(roles, len(y))), None
        X, y = _convert.unwrap_xarray(X), _convert.unwrap_xarray(y)
        blocks = _dask.Blocks(X, y, roles) if _dask.is_dask(X) else None
        if blocks is None and not _frames.needs_encoding(X):
            X, y = validate_data(self, X, _convert.convert_durations(y, "y"), **_VALIDATION_OPTIONS)
            self._inspect_targets(y)
            rows = _convert.to_borrowable(X), self._convert_targets(y), _convert.convert_roles(roles, len(y))
            return rows, self._get_feature_names()

        self._fit_encoding(X, blocks)
        self._inspect_targets(blocks or y)
        native_rows = (
            blocks.to_shards(self._convert_inputs, self._convert_targets) if blocks else self._convert_rows(X, y, roles)
        )
        return native_rows, self._get_feature_names()

    def _fit_encoding(self, X: Any, blocks: _dask.Blocks | None) -> None:
        """Record the column names, and fit the encoding of any non-numeric columns."""
        self._encoding = None
        types = _frames.get_column_types(X)
        self._set_input_columns(
            range(len(_frames.get_column_names(X))) if types is None else [key for key, _ in types], bool(types)
        )
        if _frames.needs_encoding(X):
            surveys = (
                blocks.map(lambda block: _frames.survey_columns(block.x)) if blocks else [_frames.survey_columns(X)]
            )
            self._encoding = _native.Encoding.from_surveys(
                _frames.get_column_names(X), _frames.get_categorical_mask(X), surveys
            )

    def _get_feature_names(self) -> list[str] | None:
        if self._encoding:
            return self._encoding.features()
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _convert_rows(self, X: Any, y: Any, roles: dict[str, Any]) -> _convert.Rows:
        X, y = _convert.unwrap_xarray(X), _convert.unwrap_xarray(y)
        if _dask.is_dask(X):
            return _dask.Blocks(X, y, roles).to_shards(self._convert_inputs, self._convert_targets)
        targets = self._convert_targets(y)
        return self._convert_inputs(X), targets, _convert.convert_roles(roles, len(targets))

    def _convert_targets(self, y: Any) -> NDArray[Any]:
        return _convert.to_float_vector(y if _convert.is_plain(y, 1) else np.ravel(_convert.convert_durations(y, "y")))

    def _get_extra_fields(self) -> dict[str, Any]:
        """The fields that this estimator adds to the model file."""
        return {}

    def _restore_settings(self, fields: dict[str, Any], settings: dict[str, Any]) -> None:
        """Restore the settings from a model file."""
        if assessment := fields.get("assessment"):
            self.status_, self.notes_ = assessment["status"], assessment.get("notes", [])
        self.activation = fields["link"] if fields["activation"] == "piecewise" else self.activation_
        self.parameters = settings.get("parameters")
        self.linear = settings.get("linear")
        self.log = [fields["features"][column] for column in fields.get("logs", [])] or None
        self.fit_intercept = settings["free"]["intercept"]
        self.alpha, self.l1_ratio = settings["alpha"], settings["l1_ratio"]

    def _compute_score(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        """The `metric` of the predictions. Each Dask block returns its targets too, so a shuffle keeps them aligned."""
        if not _dask.is_dask(X := _convert.unwrap_xarray(X)):
            return float(metric(_convert.convert_durations(y, "y"), self.predict(X), sample_weight=sample_weight))

        def predict_block(block: _dask.Block) -> tuple[Any, ...]:
            weights = np.broadcast_to(block.roles.get("sample_weight", 1.0), len(block.y))
            return np.ravel(_convert.convert_durations(block.y, "y")), self.predict(block.x), weights

        blocks = _dask.Blocks(X, _convert.unwrap_xarray(y), _convert.drop_none(sample_weight=sample_weight))
        targets, predictions, weights = map(np.concatenate, zip(*blocks.map(predict_block), strict=True))
        return float(metric(targets, predictions, sample_weight=weights))

    def _dispatch_predict(
        self, X: Any, predict: Callable[[Any], NDArray[Any]], dtype: Any, column_count: int | None = None
    ) -> Any:
        """`predict` of X: eagerly, or lazily for each block if X is a Dask collection."""
        if not _dask.is_dask(X := _convert.unwrap_xarray(X)):
            return predict(X)
        check_is_fitted(self)
        return _dask.map_rows(X, getattr(copy(self), predict.__name__), dtype, column_count)

    def _predict_means(self, X: ArrayLike) -> NDArray[np.float64]:
        model = self._get_model()
        means, notes = model.predict(self._convert_inputs(X), self.n_jobs)
        _results.emit_warnings(notes, model.format_warning(), stacklevel=4)
        return means

    def _convert_inputs(self, X: Any) -> _convert.Inputs:
        is_numeric = self._encoding is None or self._encoding.is_numeric()
        is_plain = _convert.is_plain(X, 2) and X.shape[1] == self.n_features_in_
        if is_numeric and is_plain and not hasattr(self, "feature_names_in_"):
            return _convert.to_borrowable(X)
        if is_numeric and not _frames.needs_encoding(X):
            return _convert.to_borrowable(validate_data(self, X, reset=False, **_VALIDATION_OPTIONS))
        return _frames.encode(X, self._encoding or _native.Encoding.from_model(self._native_model))

    def _get_model(self) -> _native.Model:
        """The model with the current parameter attributes, since a user may have set them."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        coef, intercepts, scales = map(_convert.to_float_list, (self.coef_, self.intercept_, self.scale_))
        return self._native_model.with_parameters(coef, intercepts, scales, self.offset_) or self._native_model
