"""What a user would run in place of oneuron. `features.py` times these."""

import io
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from measure import run
from numpy.polynomial.hermite_e import hermegauss
from race import Finished, run_lbfgs, value_and_slope
from scipy.integrate import quad, solve_ivp
from scipy.special import eval_hermitenorm, expit

Work = Callable[[], Any]

PPR = """a <- commandArgs(TRUE); m <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), as.integer(a[2]))
x <- m[, -1]; y <- m[, 1]; repeats <- max(1, 40000 %/% nrow(m))
cat(system.time(for (k in 1:repeats) ppr(x, y, nterms = 1))[[3]] / repeats)"""


def silu(z: Any) -> tuple[Any, Any]:
    return value_and_slope("silu", z)


@dataclass
class Regression:
    """y ≈ a·silu(x·w + b) + c, with p = (w, b, a, c). Its peers stop the moment they reach oneuron's loss."""

    x: np.ndarray
    y: np.ndarray
    weights: Any = 1.0
    threshold: float | None = None  # Huber's
    is_free: bool = True  # whether a and c are fitted

    def rows(self, p: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The loss, its derivative by each row's mean, and that mean's by the score and by a."""
        value, slope = silu(self.x @ p[:-3] + p[-3])
        error = p[-2] * value + p[-1] - self.y
        pull = error if self.threshold is None else np.clip(error, -self.threshold, self.threshold)
        weighted = self.weights * pull / len(error)
        return weighted @ (error - 0.5 * pull), weighted, p[-2] * slope, value

    def loss_and_gradient(self, p: np.ndarray) -> tuple[float, np.ndarray]:
        loss, pull, slope, value = self.rows(p)
        outer = [pull @ value, pull.sum()] if self.is_free else [0, 0]
        pull *= slope
        return loss, np.append(pull @ self.x, [pull.sum(), *outer])

    def jacobian(self, slope: np.ndarray, value: np.ndarray) -> np.ndarray:
        jacobian = np.empty((len(slope), self.x.shape[1] + 3))
        np.multiply(self.x, slope[:, None], out=jacobian[:, :-3])
        jacobian[:, -3], jacobian[:, -2], jacobian[:, -1] = slope, value * self.is_free, self.is_free
        return jacobian

    def standard_errors(self, p: np.ndarray) -> np.ndarray:
        loss, _, slope, value = self.rows(p)
        jacobian = self.jacobian(slope, value)
        return np.sqrt(2 * loss * np.diag(np.linalg.inv(jacobian.T @ jacobian)))

    def gauss_newton(self, p: np.ndarray, referee: Callable[[float], None]) -> None:
        for _ in range(100):
            loss, pull, slope, value = self.rows(p)
            referee(loss)
            jacobian = self.jacobian(slope, value)
            weighted = jacobian.T if np.isscalar(self.weights) else jacobian.T * self.weights
            p = p - np.linalg.solve(weighted @ jacobian / len(pull) + 1e-9 * np.eye(len(p)), pull @ jacobian)

    def compiled(self) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        import jax

        jax.config.update("jax_enable_x64", True)

        def loss(p: Any, x: Any, y: Any, weights: Any) -> Any:
            value = jax.nn.silu(x @ p[:-3] + p[-3])
            error = (p[-2] * value + p[-1] if self.is_free else value) - y
            pull = error if self.threshold is None else error.clip(-self.threshold, self.threshold)
            return (weights * pull * (error - 0.5 * pull)).mean()

        both, arrays = jax.jit(jax.value_and_grad(loss)), jax.device_put((self.x, self.y, self.weights))
        return lambda p: tuple(map(np.asarray, both(p, *arrays)))

    def peers(self, answer: np.ndarray) -> dict[str, Work]:
        target, start = (1 + 1e-9) * self.rows(answer)[0], np.append(np.zeros(len(answer) - 2), [1.0, 0.0])
        compiled = self.compiled()
        compiled(start)

        def referee(loss: float) -> None:
            if loss <= target:
                raise Finished

        def refereed(method: Work) -> Work:
            def work() -> None:
                with suppress(Finished):
                    method()
                    raise ArithmeticError("the peer stopped short of the loss")

            return work

        return {
            "SciPy L-BFGS": refereed(lambda: run_lbfgs(self.loss_and_gradient, start, referee)),
            "JAX L-BFGS": refereed(lambda: run_lbfgs(compiled, start, referee)),
            "NumPy Gauss-Newton": refereed(lambda: self.gauss_newton(start, referee)),
        }


def ppr_seconds(x: np.ndarray, y: np.ndarray, scratch: Path) -> float:
    np.c_[y, x].T.tofile(scratch)
    return float(run("Rscript", "-e", PPR, scratch, len(y)))


def figures(index: np.ndarray, y: np.ndarray, curve: np.ndarray, history: np.ndarray) -> None:
    """The three figures of a fit's report, of at most as many points, as SVG."""
    from matplotlib.figure import Figure

    some, sheet = np.argsort(index[:2000]), Figure()
    fit, residuals, progress = sheet.subplots(1, 3)
    fit.plot(index[some], y[some], ".", index[some], curve[some])
    residuals.plot(index[some], (y - curve)[some], ".")
    progress.semilogy(history)
    sheet.savefig(io.BytesIO(), format="svg")


def gaussian_mean(f: Callable[[float], float]) -> float:
    return quad(lambda z: f(z) * np.exp(-z * z / 2), -np.inf, np.inf, epsabs=1e-12, limit=200)[0] / math.sqrt(
        2 * math.pi
    )


def spectrum_by_quad() -> list[float]:
    def coefficient(k: int) -> float:
        size = math.sqrt(math.factorial(k))
        return gaussian_mean(lambda z: z * expit(z) * eval_hermitenorm(k, z) / size)

    return [coefficient(k) for k in range(21)]


def draw(rows: int, dim: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Inputs, their targets, the teacher, and a start on the sphere."""
    x, (teacher, start) = (
        rng.standard_normal((rows, dim)),
        (v / np.linalg.norm(v) for v in rng.standard_normal((2, dim))),
    )
    return x, silu(x @ teacher)[0], teacher, start


def flow(time: float) -> list[float]:
    """The risk along the population flow from zero, at the tolerance and the 201 times of `simulate`."""
    z, weights = hermegauss(120)
    weights, target = weights / weights.sum(), silu(z)[0]

    def velocity(_: float, beta: np.ndarray) -> float:
        value, slope = silu(beta[0] * z)
        return weights @ ((target - value) * slope * z)

    course = solve_ivp(velocity, (0, time), [0.0], "DOP853", np.linspace(0, time, 201), rtol=1e-10, atol=1e-12).y
    return 0.5 * (silu(course.T * z)[0] - target) ** 2 @ weights


def descent(rows: int, dim: int, step: float, steps: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """Gradient descent from zero with its risk and distance, beside the population flow."""
    x, y, teacher, _ = draw(rows, dim, rng)
    w, record = np.zeros(dim), []
    for _ in range(steps):
        value, slope = silu(x @ w)
        record.append((0.5 * np.mean((value - y) ** 2), np.linalg.norm(w - teacher)))
        w -= step / rows * (((value - y) * slope) @ x)
    return record, flow(step * steps)


def trial(rows: int, dim: int, curvature: float, rng: np.random.Generator) -> bool:
    """Descent on the sphere with the step, the time and the stopping rules of `sweep`."""
    x, y, teacher, w = draw(rows, dim, rng)
    step = 0.5 / (curvature * (1 + math.sqrt(dim / rows)) ** 2)
    for _ in range(round(300 / curvature / step)):
        if np.linalg.norm(w - teacher) < 0.01:
            return True
        value, slope = silu(x @ w)
        gradient = x.T @ ((value - y) * slope) / rows
        gradient -= (gradient @ w) * w
        if gradient @ gradient <= 1e-10 * curvature * 0.5 * np.mean((value - y) ** 2):
            break
        w = w - step * gradient
        w /= np.linalg.norm(w)
    return False
