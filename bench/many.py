"""Race many fits at once against the best that a user could write.

    python many.py [WORKLOAD ...] [--seed N] [--stretch F] [--peers-only]

Curves: many small fits along one x. The peer is Levenberg-Marquardt written for that one model,
compiled by Numba, on all cores, from the usual rule-of-thumb start. `oneuron.fit_many` gets no start.
Layers: many targets that share a wide X. The peer whitens X once and runs L-BFGS on all targets
together, with two matrix products a step; it is stopped the moment it has solved 99% of them.

A fit is solved when its loss is as low as the peer's method reaches from the truth.
Prints the best of three times, the share solved, and the ratio to the peer.
"""

import os

for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these slow a current numpy
    os.environ.pop(_name, None)

import argparse
import time
import warnings

import numba
import numpy as np
from scipy import special


@numba.njit(fastmath=True, error_model="numpy")
def gaussian(x, p):
    u = (x - p[0]) / p[1]
    e = np.exp(-0.5 * u * u)
    return p[2] * e + p[3], (p[2] * e * u / p[1], p[2] * e * u * u / p[1], e, 1.0)


@numba.njit(fastmath=True, error_model="numpy")
def logistic(x, p):
    s = 1 / (1 + np.exp(min(-p[1] * (x - p[0]), 300.0)))
    return p[2] * s + p[3], (-p[2] * s * (1 - s) * p[1], p[2] * s * (1 - s) * (x - p[0]), s, 1.0)


@numba.njit(fastmath=True, error_model="numpy")
def decay(x, p):
    e = np.exp(min(-p[0] * x, 300.0))
    return p[1] * e + p[2], (-p[1] * x * e, e, 1.0)


def marquardt(model, k):
    """A compiled solver for a model of k parameters. It moves each row of `starts` and returns the losses."""

    @numba.njit(fastmath=True, error_model="numpy")
    def sums(x, y, p, normal):
        normal[:] = 0.0
        loss = 0.0
        for i in range(len(x)):
            value, slopes = model(x[i], p)
            loss += (y[i] - value) ** 2
            for a in range(k):
                normal[a, k] += slopes[a] * (y[i] - value)
                for b in range(a, k):
                    normal[a, b] += slopes[a] * slopes[b]
        return loss

    @numba.njit(fastmath=True, error_model="numpy")
    def solve_block(x, curves, starts, tolerance, losses):
        normal, tried, work, q = np.empty((k, k + 1)), np.empty((k, k + 1)), np.empty((k, k + 1)), np.empty(k)
        for j in range(len(curves)):
            p, damping = starts[j], 1e-3
            loss = sums(x, curves[j], p, normal)
            for _ in range(200):
                for a in range(k):
                    for b in range(a, k + 1):
                        work[a, b] = normal[a, b]
                    work[a, a] = work[a, a] * (1 + damping) + 1e-30
                for a in range(k):
                    for b in range(a + 1, k):
                        for c in range(b, k + 1):
                            work[b, c] -= work[a, b] / work[a, a] * work[a, c]
                for a in range(k - 1, -1, -1):
                    for b in range(a + 1, k):
                        work[a, k] -= work[a, b] * work[b, k]
                    work[a, k] /= work[a, a]
                    q[a] = p[a] + work[a, k]
                new = sums(x, curves[j], q, tried)
                is_done = abs(loss - new) < tolerance * loss
                if new < loss:
                    for a in range(k):
                        p[a] = q[a]
                    normal, tried, loss, damping = tried, normal, new, damping / 10
                else:
                    damping *= 10
                if is_done:
                    break
            losses[j] = loss

    @numba.njit(parallel=True)
    def solve(x, curves, starts, tolerance):
        losses = np.empty(len(curves))
        for block in numba.prange((len(curves) + 255) // 256):
            rows = slice(256 * block, 256 * block + 256)
            solve_block(x, curves[rows], starts[rows], tolerance, losses[rows])
        return losses

    return solve


class Curves:
    """Each row of `y` is one curve; oneuron is given its transpose, which is a view."""

    def __init__(self, name, rng, stretch):
        self.name, count = name, 200_000
        draw = lambda low, high: rng.uniform(low, high, (count, 1))  # noqa: E731
        if name == "spots":
            self.x, self.activation, self.solve = (
                np.linspace(0, 24, round(25 * stretch)),
                "gaussian",
                marquardt(gaussian, 4),
            )
            p = draw(6, 18), draw(1.2, 3), draw(60, 140), draw(5, 15)
            signal = p[2] * np.exp(-0.5 * ((self.x - p[0]) / p[1]) ** 2) + p[3]
        elif name == "doses":
            self.x, self.activation = np.repeat(np.linspace(-9, -4, round(10 * stretch)), 2), "sigmoid"
            self.solve, p = marquardt(logistic, 4), (draw(-7.8, -5.2), draw(1.5, 4), draw(-100, -50), draw(90, 110))
            signal = p[2] * special.expit(p[1] * (self.x - p[0])) + p[3]
        else:
            self.x, self.activation, self.solve = np.linspace(0, 10, round(128 * stretch)), "decay", marquardt(decay, 3)
            p = draw(0.3, 3), draw(60, 140), draw(5, 15)
            signal = p[1] * np.exp(-p[0] * self.x) + p[2]
        self.y = signal + 4 * rng.standard_normal(signal.shape)
        self.wanted = self.solve(self.x, self.y, np.hstack(p), 1e-13) * (1 + 1e-6)

    def peer(self):
        x, y = self.x, self.y
        if self.name == "spots":
            low, high = y.min(axis=1), y.max(axis=1)
            width = (y > (low + high)[:, None] / 2).sum(axis=1) * (x[1] - x[0]) / 2.355
            starts = np.c_[x[y.argmax(axis=1)], width, high - low, low]
        elif self.name == "doses":
            middle = np.abs(y - (y[:, :1] + y[:, -1:]) / 2).argmin(axis=1)
            starts = np.c_[x[middle], np.full(len(y), 2.3), y[:, -1] - y[:, 0], y[:, 0]]
        else:
            height = y[:, 0] - y[:, -1]
            starts = np.c_[np.ones(len(y)), height, y[:, -1]]
        return self.solve(x, y, starts, 1e-7)

    def oneuron(self):
        from oneuron import fit_many

        return fit_many(self.x[:, None], self.y.T, self.activation).rss


class Layer:
    """Each column of `y` is silu(x·w + b) with noise, on correlated inputs."""

    def __init__(self, name, rng, stretch):
        n, d, count = (20_000, round(100 * stretch), 256) if name == "layer" else (8_000, round(500 * stretch), 512)
        self.x = rng.standard_normal((n, d)) @ (
            np.geomspace(1, 0.1, d)[:, None] * np.linalg.qr(rng.standard_normal((d, d)))[0]
        )
        z = self.x @ rng.standard_normal((d, count))
        z = z / z.std(axis=0) + rng.uniform(-0.3, 0.3, count)
        self.y = z * special.expit(z) + 0.1 * rng.standard_normal(z.shape)
        self.wanted = np.zeros(count)
        self.wanted = self.peer(z, 60) * (1 + 1e-8)

    def peer(self, scores=None, steps=200):
        x = np.c_[self.x, np.ones(len(self.x))]
        u = x @ np.linalg.inv(np.linalg.cholesky(x.T @ x)).T
        w = np.zeros((u.shape[1], self.y.shape[1])) if scores is None else u.T @ scores
        pairs, last = [], None
        for _ in range(steps):
            residuals = u @ w
            loss = silu_pull(residuals, self.y)
            if np.mean(loss <= self.wanted) >= 0.99:
                break
            gradient = u.T @ residuals
            if last is not None:
                s, t = w - last[0], gradient - last[1]
                curvature = np.sum(s * t, axis=0)
                pairs = [*pairs[-7:], (s, t, (curvature > 1e-16) / np.maximum(curvature, 1e-16))]
            last, step, shares = (w, gradient), gradient.copy(), []
            for s, t, rho in reversed(pairs):
                shares.append(rho * np.sum(s * step, axis=0))
                step -= shares[-1] * t
            step *= 2.5  # about the inverse of the mean squared slope
            for (s, t, rho), share in zip(pairs, reversed(shares), strict=True):
                step += (share - rho * np.sum(t * step, axis=0)) * s
            w = w - step
        return loss

    def oneuron(self):
        from oneuron import fit_many

        return fit_many(self.x, self.y, "silu", fit_scale=False, fit_offset=False).rss


@numba.njit(fastmath=True, parallel=True)
def silu_pull(z, y):
    """Overwrites the scores with residual times slope, and returns each column's loss."""
    losses = np.zeros((16, z.shape[1]))
    for part in numba.prange(16):
        for i in range(part * len(z) // 16, (part + 1) * len(z) // 16):
            for j in range(z.shape[1]):
                gate = 1 / (1 + np.exp(-z[i, j]))
                value = z[i, j] * gate
                losses[part, j] += (value - y[i, j]) ** 2
                z[i, j] = (value - y[i, j]) * (gate + value * (1 - gate))
    return losses.sum(axis=0)


WORKLOADS = {"spots": Curves, "doses": Curves, "decays": Curves, "layer": Layer, "wide-layer": Layer}


def timed(run, wanted):
    """The best of three times, and the share of the fits that are solved."""
    times = []
    for _ in range(3):
        time.sleep(0.3)  # the last contestant's threads stop spinning
        began = time.perf_counter()
        losses = run()
        times.append(time.perf_counter() - began)
    return min(times), float(np.mean(losses <= wanted))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stretch", type=float, default=1.0, help="multiplies the points of a curve, or the columns")
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios, shares = [], []
    for name in args.workloads:
        work = WORKLOADS[name](name, np.random.default_rng(args.seed), args.stretch)
        peer, share = timed(work.peer, work.wanted)
        line = f"{name:10} peer {peer:.3g} s, {len(work.wanted) / peer:,.0f} fits/s, {share:.2%} solved"
        if not args.peers_only:
            ours, share = timed(work.oneuron, work.wanted)
            ratios.append(peer / ours)
            shares.append(share)
            line += f" | oneuron {ours:.3g} s, {share:.2%} solved, {peer / ours:.2f}x"
        print(line, flush=True)
    if ratios:
        print(f"worst {min(ratios):.2f}x, least solved {min(shares):.4f}")


if __name__ == "__main__":
    main()
