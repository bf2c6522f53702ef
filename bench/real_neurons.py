"""Recover neurons of GPT-2 from their inputs and outputs alone.

    python bench/gpt2_neurons.py 2 8192 block2.npz
    python bench/real_neurons.py block2.npz [--neurons 50] [--seed 0] [--together]

Each neuron is fitted on the first three quarters of the rows. It is recovered if it predicts the rest to 1e-4.
"""

import argparse
import time
import timeit
import warnings
from collections import Counter

import numpy as np

from oneuron import NeuronRegressor, fit_many


def gelu_tanh(z: np.ndarray) -> np.ndarray:
    return 0.5 * z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))


def together(x: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> None:
    """All in one call. The time is also given in pairs of products of the inputs with all the weights."""
    y = gelu_tanh(x.astype(float) @ weights.astype(float) + biases)
    rows = len(x) * 3 // 4
    inputs, doubles = x[:rows].astype(float), weights.astype(float)
    pair = min(timeit.repeat(lambda: inputs.T @ (inputs @ doubles), number=1, repeat=3))
    began = time.perf_counter()
    fits = fit_many(x[:rows], y[:rows], "gelu_tanh", fit_scale=False, fit_offset=False)
    seconds = time.perf_counter() - began
    errors = np.linalg.norm(fits.predict(x[rows:]) - y[rows:], axis=0) / np.linalg.norm(y[rows:], axis=0)
    print(f"{np.sum(errors < 1e-4)} of {len(fits)} recovered, {dict(Counter(fits.status.tolist()))}")
    print(f"{seconds:.0f} s, or {seconds / pair:.0f} pairs of products")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--neurons", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--together", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    x, weights, biases = (np.load(args.file)[name] for name in "XWb")
    train, test = np.split(np.arange(len(x)), [len(x) * 3 // 4])
    chosen = np.random.default_rng(args.seed).choice(len(biases), args.neurons, replace=False)
    if args.together:
        together(x, weights[:, chosen], biases[chosen])
        return
    stages, seconds = Counter(), []
    for neuron in chosen:
        y = gelu_tanh(x.astype(float) @ weights[:, neuron].astype(float) + biases[neuron])
        began = time.perf_counter()
        model = NeuronRegressor("gelu_tanh", fit_scale=False, fit_offset=False).fit(x[train], y[train])
        seconds.append(time.perf_counter() - began)
        error = np.linalg.norm(model.predict(x[test]) - y[test]) / np.linalg.norm(y[test])
        stages[model.stage_ if error < 1e-4 else "missed"] += 1
        print(
            f"neuron {neuron:4}  error {error:.0e}  {model.status_:9}  {model.stage_:15}  {seconds[-1]:.1f} s",
            flush=True,
        )
    print(f"{args.neurons - stages['missed']} of {args.neurons} recovered, by {dict(stages)}")
    print(f"median {np.median(seconds):.1f} s, worst {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
