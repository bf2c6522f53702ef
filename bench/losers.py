"""What a fit costs when there is no signal, or the link is wrong, beside a good fit to the same inputs.

python losers.py [--seed N] [--shapes 1000x10,20000x50]
"""

import argparse
import warnings

import numpy as np
from measure import seconds
from scipy.special import expit

from oneuron import NeuronRegressor


def silu(z):
    return z * expit(z)


# For each activation, a link that it fits and one that it cannot.
LINKS = {
    "silu": (silu, lambda z: np.tanh(2 * z)),
    "relu": (lambda z: np.maximum(z, 0), lambda z: np.tanh(2 * z)),
    "tanh": (np.tanh, np.square),
    "square": (np.square, lambda z: np.tanh(2 * z)),
    "exp(-z^2)": (lambda z: np.exp(-z * z), silu),
    "sin(z)": (np.sin, np.abs),
    "spline": (silu, None),
}


def time_fit(activation, x, y):
    return seconds(lambda: NeuronRegressor(activation).fit(x, y))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", default="1000x10,20000x50,200000x20")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(args.seed)
    ratios = {"no signal": [], "wrong link": []}
    for shape in args.shapes.split(","):
        rows, columns = map(int, shape.split("x"))
        x = rng.standard_normal((rows, columns))
        index = x.sum(axis=1) / np.sqrt(columns) + 0.2
        for activation, (right, wrong) in LINKS.items():
            noise = 0.1 * rng.standard_normal(rows)
            good = time_fit(activation, x, right(index) + noise)
            line = f"{shape:10} {activation:10} good {1e3 * good:6.2f} ms"
            for name, y in [("no signal", noise)] + ([("wrong link", wrong(index) + noise)] if wrong else []):
                ratios[name].append(time_fit(activation, x, y) / good)
                line += f" | {name} {ratios[name][-1]:4.0f}x"
            print(line, flush=True)
    for name, found in ratios.items():
        print(f"{name}: median {np.median(found):.0f}x, worst {max(found):.0f}x")


if __name__ == "__main__":
    main()
