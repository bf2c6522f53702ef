"""Does each named curve reach its best loss with no starts, do its intervals cover, and how fast is it?

    python curves.py [CURVE ...] [--draws N] [--seed N] [--times]

Each draw has its own units, design and noise. A fit is solved if its loss is as low as that of Levenberg-Marquardt
started at the truth. lmfit starts from its own `guess`, where it has the model. With --times, one fit with its errors
is timed beside `curve_fit` started 10% from the truth, and beside lmfit.
"""

import argparse
import contextlib
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import lmfit
import numpy as np
from scipy import optimize, special

from oneuron import NeuronRegressor


def voigt(x, center, sigma, gamma, height, offset):
    return offset + height * special.voigt_profile(x - center, sigma, gamma) / special.voigt_profile(0, sigma, gamma)


def pseudo_voigt(x, center, fwhm, fraction, height, offset):
    square = (2 * (x - center) / fwhm) ** 2
    return offset + height * (fraction / (1 + square) + (1 - fraction) * 2.0**-square)


def hill5(x, ec50, hill, asymmetry, top, bottom):
    return bottom + (top - bottom) / (1 + (2 ** (1 / asymmetry) - 1) * (ec50 / x) ** hill) ** asymmetry


def psychometric(x, threshold, width, guess, lapse):
    return guess + (1 - guess - lapse) * special.ndtr((x - threshold) / width)


def von_mises(x, center, kappa, height, offset):
    return offset + height * np.exp(kappa * (np.cos(x - center) - 1))


FUNCTIONS: dict[str, Callable] = {
    "gaussian": lambda x, center, sigma, height, offset: offset + height * np.exp(-0.5 * ((x - center) / sigma) ** 2),
    "lorentzian": lambda x, center, gamma, height, offset: offset + height / (1 + ((x - center) / gamma) ** 2),
    "voigt": voigt,
    "pseudo_voigt": pseudo_voigt,
    "hill": lambda x, ec50, hill, top, bottom: bottom + (top - bottom) / (1 + (ec50 / x) ** hill),
    "hill5": hill5,
    "michaelis_menten": lambda x, vmax, km: vmax * x / (km + x),
    "decay": lambda x, amplitude, rate, offset: offset + amplitude * np.exp(-rate * x),
    "logistic": lambda x, midpoint, rate, top, bottom: bottom + (top - bottom) * special.expit(rate * (x - midpoint)),
    "gompertz": lambda x, midpoint, rate, top, bottom: bottom + (top - bottom) * np.exp(-np.exp(rate * (midpoint - x))),
    "power": lambda x, amplitude, exponent, offset: offset + amplitude * x**exponent,
    "sine": lambda x, amplitude, frequency, phase, offset: (
        offset + amplitude * np.sin(2 * np.pi * frequency * x + phase)
    ),
    "von_mises": von_mises,
    "psychometric": psychometric,
    "line": lambda x, slope, offset: offset + slope * x,
}
BOUNDS = {"gamma": (0, np.inf), "fraction": (0, 1), "guess": (0, 1), "lapse": (0, 1), "asymmetry": (0, np.inf)}
ANGLES = {("sine", "phase"), ("von_mises", "center")}
LMFIT_MODELS = {
    "gaussian": lmfit.models.GaussianModel,
    "lorentzian": lmfit.models.LorentzianModel,
    "voigt": lmfit.models.VoigtModel,
    "pseudo_voigt": lmfit.models.PseudoVoigtModel,
    "decay": lmfit.models.ExponentialModel,
    "logistic": lambda: lmfit.models.StepModel(form="logistic"),
    "power": lmfit.models.PowerLawModel,
    "sine": lmfit.models.SineModel,
    "line": lmfit.models.LinearModel,
}


@dataclass
class Draw:
    curve: str
    x: np.ndarray
    y: np.ndarray
    truth: dict[str, float]

    def rss(self, predictions):
        return float(np.sum((predictions - self.y) ** 2))

    def best_rss(self):
        """That of Levenberg-Marquardt from the truth, or of its bounded form where that leaves the bounds."""
        start = np.array(list(self.truth.values()))
        low, high = np.array([BOUNDS.get(name, (-np.inf, np.inf)) for name in self.truth]).T
        unit = np.std(self.y)

        def residuals(shares):
            return (FUNCTIONS[self.curve](self.x, *(start * shares)) - self.y) / unit

        found = optimize.least_squares(residuals, np.ones(len(start)), method="lm", x_scale="jac")
        if not np.all((low <= start * found.x) & (start * found.x <= high)):
            bounds = np.sort([low / start, high / start], axis=0)
            found = optimize.least_squares(residuals, np.ones(len(start)), bounds=bounds, x_scale="jac")
        return 2 * found.cost * unit**2


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def places(rng, count):
    """From 0 to 1: even, random, or even with three replicates."""
    kind = rng.integers(3)
    if kind == 2 and count >= 36:
        return np.repeat(np.linspace(0, 1, count // 3), 3)
    return np.sort(rng.uniform(size=count)) if kind == 1 and count >= 24 else np.linspace(0, 1, count)


def doses(rng, count):
    """A dilution series about 1, perhaps with replicates and controls."""
    decades = rng.uniform(3, 6)
    series = np.logspace(-decades / 2, decades / 2, count) * 10 ** (rng.uniform(-0.15, 0.15) * decades)
    return np.repeat(np.r_[[0.0] * rng.integers(2), series], rng.integers(1, 4))


def draw(curve, rng, count=None):
    unit, size = log_uniform(rng, 1e-9, 1e6), log_uniform(rng, 1e-6, 1e6)
    origin, offset = unit * rng.choice([0, -0.5, 3, 50]), size * rng.uniform(-2, 5)
    sign, noise = rng.choice([-1, 1]), log_uniform(rng, 0.003, 0.08)
    rows = count or int(log_uniform(rng, 12, 300))
    x = origin + unit * places(rng, rows)
    middle = origin + unit * rng.uniform(0.3, 0.7)
    levels = {"top": offset + size, "bottom": offset}
    if curve in ("gaussian", "lorentzian", "voigt", "pseudo_voigt"):
        rows = count or int(log_uniform(rng, 40, 600))
        x, width = origin + unit * places(rng, rows), unit * log_uniform(rng, 3 / rows, 0.1)
        shape = {
            "gaussian": {"sigma": width},
            "lorentzian": {"gamma": width},
            "voigt": {"sigma": 0.7 * width, "gamma": width * rng.uniform(0.1, 0.8)},
            "pseudo_voigt": {"fwhm": 2 * width, "fraction": rng.uniform(0.1, 0.9)},
        }[curve]
        truth = {"center": middle, **shape, "height": sign * size, "offset": offset}
    elif curve in ("hill", "hill5"):
        x = unit * doses(rng, count or rng.integers(8 if curve == "hill" else 11, 17))
        shape = {"asymmetry": log_uniform(rng, 0.4, 2.5)} if curve == "hill5" else {}
        truth = {"ec50": unit, "hill": sign * log_uniform(rng, 0.7, 2), **shape, **levels}
    elif curve == "michaelis_menten":
        x = unit * np.repeat(np.geomspace(rng.uniform(0.05, 0.4), rng.uniform(3, 30), count or rng.integers(6, 13)), 2)
        truth = {"vmax": size, "km": unit}
    elif curve == "decay":
        x = unit * (np.geomspace(1e-3, 1, rows) if rng.integers(3) == 0 else places(rng, rows))
        truth = {"amplitude": sign * size, "rate": log_uniform(rng, 2, 12) / unit, "offset": offset}
    elif curve in ("logistic", "gompertz"):
        truth = {"midpoint": middle, "rate": sign * log_uniform(rng, 7, 20) / unit, **levels}
    elif curve == "power":
        x, exponent = unit * np.geomspace(1, log_uniform(rng, 10, 1000), rows), sign * rng.uniform(0.3, 2)
        truth = {"amplitude": size / np.ptp(x**exponent), "exponent": exponent, "offset": offset}
    elif curve == "sine":
        x, cycles = unit * places(rng, rows), log_uniform(rng, 1.2, max(rows / 12, 2))
        truth = {"amplitude": size / 2, "frequency": cycles / unit, "phase": rng.uniform(-3, 3), "offset": offset}
    elif curve == "von_mises":
        x = 2 * np.pi * places(rng, max(rows, 16))
        truth = {
            "center": rng.uniform(0, 6.28),
            "kappa": log_uniform(rng, 1, 6),
            "height": sign * size,
            "offset": offset,
        }
    elif curve == "psychometric":
        size = 0.5
        truth = {"threshold": middle, "width": unit * rng.uniform(0.06, 0.15)}
        truth |= {"guess": rng.uniform(0.02, 0.5), "lapse": rng.uniform(0.005, 0.08)}
    else:
        truth = {"slope": sign * size / unit, "offset": offset}
    return Draw(curve, x, FUNCTIONS[curve](x, **truth) + noise * size * rng.standard_normal(len(x)), truth)


def with_lmfit(problem):
    """From its own guess, made on the data less a baseline, or else from 10% beside the truth."""
    x, y = problem.x, problem.y
    if problem.curve not in LMFIT_MODELS:
        return lmfit.Model(FUNCTIONS[problem.curve]).fit(y, x=x, **good_start(problem))
    model = LMFIT_MODELS[problem.curve]()
    if problem.curve == "line":
        return model.fit(y, model.guess(y, x=x), x=x)
    is_peak = "center" in problem.truth
    baseline = np.median(y) if is_peak or problem.curve == "sine" else y.min() - 1e-3 * np.ptp(y)
    start = model.guess(y - baseline, x=x, **({"negative": y.mean() < baseline} if is_peak else {}))
    start.add("c", baseline)
    if problem.curve == "voigt":
        start["gamma"].set(value=start["sigma"].value, vary=True, expr="")
    return (model + lmfit.models.ConstantModel()).fit(y, start, x=x)


def good_start(problem):
    """10% from the truth. A place is off by a tenth of a width, and a frequency by a tenth of a cycle."""
    span = np.ptp(problem.x)
    errors = {"center": 0.003 * span, "midpoint": 0.01 * span, "threshold": 0.01 * span, "frequency": 0.1 / span}
    if "top" in problem.truth:
        errors |= dict.fromkeys(["top", "bottom"], 0.1 * (problem.truth["top"] - problem.truth["bottom"]))
    return {name: value + errors.get(name, 0.1 * value) for name, value in problem.truth.items()}


def with_oneuron(problem):
    x = problem.x[:, None]
    model = NeuronRegressor(problem.curve).fit(x, problem.y)
    return model, model.infer(x, problem.y)


def covers(problem, inference):
    """For each parameter, whether its interval holds the truth."""
    hits = []
    for name, truth in problem.truth.items():
        k = inference.name.tolist().index(name)
        if (problem.curve, name) in ANGLES:
            truth += 2 * np.pi * np.round((inference.estimate[k] - truth) / (2 * np.pi))
        hits.append(inference.low[k] <= truth <= inference.high[k])
    return hits


def score(curve, seed, draws):
    solved, solved_by_lmfit, trusted, profiled, hits = 0, 0, 0, 0, []
    for number in range(draws):
        problem = draw(curve, np.random.default_rng([seed, number]))
        bar = problem.best_rss() * (1 + 1e-4)
        model, inference = with_oneuron(problem)
        solved += problem.rss(model.predict(problem.x[:, None])) <= bar
        trusted += model.status_ in ("exact", "converged")
        profiled += inference.is_profiled
        hits.append(covers(problem, inference))
        if curve in LMFIT_MODELS:
            try:
                solved_by_lmfit += problem.rss(with_lmfit(problem).best_fit) <= bar
            except (ValueError, TypeError):  # its guess or its model is not finite
                continue
    coverage = 100 * np.mean(hits, axis=0)
    peer = f"{solved_by_lmfit / draws:6.1%}" if curve in LMFIT_MODELS else "     -"
    print(
        f"{curve:17} solved {solved / draws:6.1%}  lmfit {peer}  trusted {trusted / draws:6.1%}  "
        f"profiled {profiled / draws:4.0%}  covered {coverage.min():.1f} to {coverage.max():.1f}%"
    )


def least_time(work):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        with contextlib.suppress(RuntimeError, ValueError, TypeError):  # a peer that fails has still spent its time
            work()
        times.append(time.perf_counter() - began)
    return min(times)


def race(curve, seed, draws):
    """The median time of each, and the median of its ratio to oneuron's."""
    times = []
    for number in range(draws):
        problem = draw(curve, np.random.default_rng([seed, number]))
        start = list(good_start(problem).values())
        contestants = [
            lambda: with_oneuron(problem),  # noqa: B023
            lambda: optimize.curve_fit(FUNCTIONS[curve], problem.x, problem.y, start),  # noqa: B023
            lambda: with_lmfit(problem),  # noqa: B023
        ]
        times.append([least_time(work) for work in contestants])
    ours, scipy, theirs = 1e6 * np.median(times, axis=0)
    ratios = np.median(np.array(times) / np.array(times)[:, :1], axis=0)
    print(
        f"{curve:17} {ours:5.0f} µs   curve_fit {scipy:5.0f} µs ({ratios[1]:.1f}x)"
        f"   lmfit {theirs:6.0f} µs ({ratios[2]:.0f}x)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("curves", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--draws", type=int, help="1000 by default, and 30 with --times")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--times", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for curve in args.curves:
        if args.times:
            race(curve, args.seed, args.draws or 30)
        else:
            score(curve, args.seed, args.draws or 1000)


if __name__ == "__main__":
    main()
