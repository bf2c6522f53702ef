//! The one-neuron model `y ≈ scale·σ(x·w + intercept) + offset`, for any activation σ.
//!
//! # Fit
//!
//! A fit needs no starting values, works in any units, and says how far to trust its result:
//!
//! ```
//! # let x: Vec<f64> = (0..50).map(|i| 640.0 + 0.8 * f64::from(i)).collect();
//! # let y: Vec<f64> = x.iter().map(|x| 900.0 * (-((x - 656.3) / 2.0).powi(2)).exp() + 50.0).collect();
//! let spec: oneuron::Spec = "gaussian".parse()?;
//! let fit = spec.fit_xy(&x, &y)?;
//! let center = fit.parameter("center").unwrap();
//! assert!(fit.status.is_trusted() && (center.estimate - 656.3).abs() < 1e-9);
//! # Ok::<(), oneuron::Error>(())
//! ```
//!
//! [`Spec::fit`] and [`fit()`] take [`Data`] with any number of columns.
//! A [`Spec`] says more about what is fitted: the loss, a penalty, several neurons, or settings for the parameters of a
//! named curve. [`Options`] say how to search, [`infer`] adds standard errors, and [`Spec::fit_many`] makes many fits at once.
//!
//! # Analyze
//!
//! [`analyze`] says whether gradient descent can learn an activation, from which starts, and from how many rows:
//!
//! ```
//! use oneuron::{AnalysisOptions, Runner};
//!
//! let analysis = oneuron::analyze(&"sin(2*z)".parse()?, &AnalysisOptions::default(), &Runner::default())?;
//! assert!(analysis.verdicts.zero_start.starts_with("Fails"));
//! # Ok::<(), oneuron::Error>(())
//! ```
//!
//! # Simulate
//!
//! [`simulate`] trains one student beside the theory, and [`sweep`] counts how often that succeeds:
//!
//! ```
//! use oneuron::{Outcome, Runner, SimulationOptions};
//!
//! let run = oneuron::simulate(&"silu".parse()?, &SimulationOptions::default(), &Runner::default())?;
//! assert_eq!(run.outcome, Outcome::Converged);
//! # Ok::<(), oneuron::Error>(())
//! ```
//!
//! This crate reads no files and prints nothing; `oneuron-io` has the file formats.

// The theory is the only user of a few numerical tools.
#![cfg_attr(not(feature = "theory"), allow(dead_code, unused_imports))]

pub mod batch;
pub mod data;
pub mod diagnostics;
pub mod error;
pub mod fit;
pub mod formula;
pub mod inference;
pub mod model;
pub mod runner;
pub mod selection;
#[cfg(feature = "theory")]
pub mod theory;
pub mod wording;

mod evaluator;
mod math;
mod nuisance;
mod optimize;
mod problem;
mod recovery;
mod search;
mod shard_dispatch;
mod smoothing;
#[cfg(test)]
mod testing;

#[doc(inline)]
pub use {
    data::{Data, Matrix, Order},
    error::{Error, Result},
    fit::{Fit, Options},
    formula::Activation,
    model::{Model, Spec, Status},
    runner::Runner,
    selection::fit,
};

#[doc(no_inline)]
pub use {fit::infer, inference::Errors};

#[cfg(feature = "theory")]
#[doc(no_inline)]
pub use theory::{
    AnalysisOptions, Outcome, Recipe, SimulationOptions, SweepOptions, analyze, generate, simulate, sweep,
};
