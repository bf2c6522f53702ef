//! Seeded tables for the tests in this crate.

use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;

use crate::math::random::{Rng, create_rng, sample_normal};
use crate::{Activation, Data, Fit, Matrix, Options, Order, Runner, Spec};

/// The configuration of a property test with `cases` cases and a fixed seed.
pub(crate) fn build_proptest_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

pub(crate) struct TestRng(Rng);

impl TestRng {
    pub fn new(seed: u64) -> Self {
        Self(create_rng(seed, 0))
    }

    pub fn normal(&mut self) -> f64 {
        sample_normal(&mut self.0)
    }

    pub fn lognormal(&mut self) -> f64 {
        self.normal().exp()
    }

    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    pub fn poisson(&mut self, mean: f64) -> f64 {
        self.0.sample(rand_distr::Poisson::new(mean).unwrap())
    }

    pub fn bernoulli(&mut self, probability: f64) -> f64 {
        f64::from(self.uniform() < probability)
    }

    /// A table of n×d `input`s, with a `target` for each row.
    pub fn generate_table(
        &mut self,
        [n, d]: [usize; 2],
        input: impl Fn(&mut Self) -> f64,
        target: impl Fn(&mut Self, &[f64]) -> f64,
    ) -> Table {
        let x: Vec<f64> = (0..n * d).map(|_| input(self)).collect();
        let y = x.chunks(d).map(|row| target(self, row)).collect();
        Table { x, y }
    }
}

/// Row-major inputs, and their targets.
#[derive(Clone)]
pub(crate) struct Table {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

impl Table {
    pub fn from_curve(x: impl IntoIterator<Item = f64>, curve: impl FnMut(f64) -> f64) -> Self {
        let x: Vec<f64> = x.into_iter().collect();
        Self { y: x.iter().copied().map(curve).collect(), x }
    }

    pub fn column_count(&self) -> usize {
        self.x.len() / self.y.len()
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.x, self.y.len(), self.column_count(), Order::RowMajor).unwrap()
    }

    pub fn data(&self) -> Data<'_> {
        Data::new(self.matrix(), &self.y).unwrap()
    }

    pub fn fit(&self, activation: &str) -> Fit {
        fit(&self.data(), &parse_spec(activation))
    }

    pub fn predict_targets(&self, fit: &Fit) -> Vec<f64> {
        fit.model.predict(self.matrix(), &Runner::default()).unwrap()
    }

    /// The root mean square distance of the predictions from the targets.
    pub fn compute_rmse(&self, fit: &Fit) -> f64 {
        let squares: f64 = self.predict_targets(fit).iter().zip(&self.y).map(|(mean, y)| (mean - y).powi(2)).sum();
        (squares / self.y.len() as f64).sqrt()
    }
}

pub(crate) fn parse_spec(activation: &str) -> Spec {
    Spec::new(activation.parse().unwrap())
}

/// A model with settings as the command takes them.
pub(crate) fn parse_spec_with_settings(formula: &str, settings: &[&str]) -> Spec {
    let settings = Vec::from_iter(settings.iter().map(|setting| setting.split_once('=').unwrap()));
    let activation = Activation::with_parameters(formula, &Vec::from_iter(settings.iter().map(|setting| setting.0)));
    settings
        .iter()
        .fold(Spec::new(activation.unwrap()), |spec, (name, setting)| spec.with(name, setting.parse().unwrap()))
}

pub(crate) fn fit(data: &Data, spec: &Spec) -> Fit {
    spec.fit(data, &Options::default(), &Runner::default()).unwrap()
}

#[track_caller]
pub(crate) fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "actual {actual:?}, expected {expected:?}");
    for (k, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "entry {k} is {actual}, expected {expected}");
    }
}
