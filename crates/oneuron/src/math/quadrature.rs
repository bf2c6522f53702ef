//! Composite Gauss-Legendre rules.

use std::sync::LazyLock;

use oneuron_kernels::Symmetric;

/// `Coarse` is already accurate. `Fine` gives the value when their difference serves as an error estimate.
/// `Rough` gives a few digits.
#[derive(Clone, Copy)]
pub(crate) enum QuadratureOrder {
    Rough,
    Coarse,
    Fine,
}

/// The nodes and weights on [−1, 1] of each order, by the method of Golub and Welsch.
static LEGENDRE: LazyLock<[Vec<[f64; 2]>; 3]> = LazyLock::new(|| {
    [6, 16, 20].map(|count| {
        let coupling = |i: usize, j: usize| if i == j + 1 { i as f64 / ((4 * i * i - 1) as f64).sqrt() } else { 0.0 };
        let (nodes, vectors) = Symmetric::from_fn(count, coupling).eigen().expect("the entries are finite");
        let half_weight = |k: usize| vectors.vector(k)[0].powi(2);
        let symmetric = |(k, l)| [0.5 * (nodes[k] - nodes[l]), half_weight(k) + half_weight(l)];
        (0..count).zip((0..count).rev()).map(symmetric).collect()
    })
});

pub(crate) struct Rule {
    pub nodes: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Rule {
    /// Integrates from the minimum of `edges` to the maximum, with one panel between each two neighbours.
    pub fn from_edges(edges: impl IntoIterator<Item = f64>, order: QuadratureOrder) -> Self {
        let mut edges: Vec<f64> = edges.into_iter().collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup_by(|a, b| a == b);
        let base = &LEGENDRE[order as usize];
        let [mut nodes, mut weights] = [(); 2].map(|()| Vec::with_capacity(edges.len() * base.len()));
        for &[low, high] in edges.array_windows() {
            let (middle, half) = (low.midpoint(high), 0.5 * (high - low));
            nodes.extend(base.iter().map(|[node, _]| middle + half * node));
            weights.extend(base.iter().map(|[_, weight]| half * weight));
        }
        Self { nodes, weights }
    }

    pub fn integrate(&self, f: impl Fn(f64) -> f64) -> f64 {
        self.nodes.iter().zip(&self.weights).map(|(&z, weight)| weight * f(z)).sum()
    }
}
