"""The scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from . import _dask, _native
from ._activations import Activation
from ._estimator import Columns, Neuron, Setting


class NeuronClassifier(ClassifierMixin, Neuron):  # type: ignore[misc]
    """Two classes, of which the second has the probability scale·σ(x·w + intercept) + offset.

    The parameters and attributes are those of `NeuronRegressor` under the binomial loss. Unless they are given,
    `fit_scale` and `fit_offset` are false for an activation that rises from 0 to 1, so that ``"sigmoid"`` is
    logistic regression.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal((2000, 2))
    >>> y = np.where(abs(x @ [1, 1]) + 0.2 * rng.standard_normal(2000) < 1, "inside", "outside")
    >>> NeuronClassifier().fit(x, y).predict([[2, -2], [-1, -1], [1, 1]]).tolist()
    ['inside', 'outside', 'outside']
    """

    def __init__(
        self,
        activation: Activation | Sequence[Activation] = _native.DEFAULT_ACTIVATION,
        fit_intercept: bool = True,
        fit_scale: bool | None = None,
        fit_offset: bool | None = None,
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

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each class for each row of X, in the order of `classes_`."""
        probabilities: NDArray[np.float64] = self._dispatch_predict(X, self._predict_probabilities, np.float64, 2)
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The more probable class for each row of X."""
        check_is_fitted(self)
        labels: NDArray[Any] = self._dispatch_predict(X, self._predict_labels, self.classes_.dtype)
        return labels

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy: the fraction of rows whose class is predicted correctly."""
        return self._compute_score(accuracy_score, X, y, sample_weight)

    def _predict_probabilities(self, X: Any) -> NDArray[np.float64]:
        positive = self._predict_means(X)
        return np.column_stack([1 - positive, positive])

    def _predict_labels(self, X: Any) -> NDArray[Any]:
        labels: NDArray[Any] = self.classes_[(self._predict_means(X) > 0.5).astype(np.intp)]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _get_loss(self) -> str:
        return "binomial"

    def _inspect_targets(self, y: Any) -> None:
        is_distributed = isinstance(y, _dask.Blocks)
        labels = (
            np.concatenate(y.map(lambda block: np.unique(np.asarray(block.y)))) if is_distributed else np.asarray(y)
        )
        check_classification_targets(labels)
        self.classes_: NDArray[Any] = np.unique(labels)
        if len(self.classes_) != 2:
            raise ValueError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")

    def _convert_targets(self, y: Any) -> NDArray[Any]:
        labels = np.ravel(y)
        is_first, is_second = (labels == label for label in self.classes_)
        if not (is_known := is_first | is_second).all():
            unknown = labels[~is_known].tolist()[0]
            raise ValueError(f"y has the label {unknown!r}, but the classes are {self.classes_.tolist()}")
        return np.asarray(is_second, dtype=np.float64)

    def _get_extra_fields(self) -> dict[str, Any]:
        return {"classes": self.classes_.tolist()}

    def _restore_settings(self, fields: dict[str, Any], settings: dict[str, Any]) -> None:
        if not fields.get("guard", {}).get("below_one"):
            raise ValueError("this model was not fitted with the binomial loss, so it gives no probabilities")
        super()._restore_settings(fields, settings)
        if "settings" in fields:
            self.fit_scale, self.fit_offset = settings["free"]["scale"], settings["free"]["offset"]
        self.classes_ = np.array(fields.get("classes", [0, 1]))
