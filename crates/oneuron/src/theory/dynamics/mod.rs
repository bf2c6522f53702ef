//! Watching a neuron learn: population flows and finite-sample descents, one at a time or in bulk.
//!
//! As in the paper, the student is σ(w·x), and the teacher has the same σ and weights w* of length 1.

mod bound;
mod cell;
mod covariance;
mod flow;
mod gaps;
mod network;
mod plan;
mod scaling;
mod setup;
mod simulate;
mod steps;
mod sweep;
mod trial;

pub use bound::Bound;
pub use cell::{Cell, Ending};
pub use covariance::Covariance;
pub use gaps::Lipschitz;
pub use scaling::Exponent;
pub use setup::{Method, Optimizer, Start, Training};
pub use simulate::{Outcome, Simulation, SimulationOptions, Trajectory, simulate};
pub use sweep::{Ball, Halves, Sweep, SweepOptions, sweep};
