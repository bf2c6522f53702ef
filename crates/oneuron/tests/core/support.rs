//! Seeded problems, and reference arithmetic for checking their fits.

use oneuron::model::Free;
use oneuron::{Data, Fit, Matrix, Options, Order, Runner, Spec};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

pub struct TestRng(ChaCha8Rng);

impl TestRng {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(rand_distr::StandardNormal)
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low..high)
    }

    pub fn generate_rows(&mut self, n: usize, d: usize) -> Vec<Vec<f64>> {
        (0..n).map(|_| (0..d).map(|_| self.normal()).collect()).collect()
    }

    /// The rows with the targets `f(row) + noise·N(0, 1)`.
    pub fn generate_targets(&mut self, rows: Vec<Vec<f64>>, noise: f64, f: impl Fn(&[f64]) -> f64) -> Problem {
        Problem { y: rows.iter().map(|row| f(row) + noise * self.normal()).collect(), x: rows.concat() }
    }
}

#[derive(Clone)]
pub struct Problem {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

impl Problem {
    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.x, self.y.len(), self.x.len() / self.y.len(), Order::RowMajor).unwrap()
    }

    pub fn data(&self) -> Data<'_> {
        Data::new(self.matrix(), &self.y).unwrap()
    }

    pub fn fit(&self, activation: &str) -> Fit {
        fit(&self.data(), activation, Free::ALL)
    }

    pub fn predict_targets(&self, fit: &Fit) -> Vec<f64> {
        fit.model.predict(self.matrix(), &Runner::default()).unwrap()
    }
}

pub fn fit(data: &Data, activation: &str, free: Free) -> Fit {
    build_spec(activation, free).fit(data, &Options::default(), &Runner::default()).unwrap()
}

pub fn build_spec(activation: &str, free: Free) -> Spec {
    let mut spec = Spec::new(activation.parse().unwrap());
    spec.free = free;
    spec
}

/// `T::default()` with `change` applied.
pub fn modify_default<T: Default>(change: impl FnOnce(&mut T)) -> T {
    let mut settings = T::default();
    change(&mut settings);
    settings
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn silu(z: f64) -> f64 {
    z / (1.0 + (-z).exp())
}

pub fn has_note(fit: &Fit, fragment: &str) -> bool {
    fit.notes.iter().any(|note| note.contains(fragment))
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "actual {actual:?}, expected {expected:?}");
    for (k, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "entry {k} is {actual}, expected {expected}");
    }
}
