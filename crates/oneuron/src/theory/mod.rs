//! The paper: whether gradient descent can learn an activation, and simulations of that learning.

mod analysis;
mod dynamics;
mod population;
mod synthetic;

pub use analysis::{
    Analysis, AnalysisOptions, Change, Condition, Critical, CriticalKind, General, InputBounds, Line, Plane,
    PlaneMinimum, Range, Samples, Section, Sphere, Variation, Verdict, Verdicts, analyze, vary,
};
pub use dynamics::{
    Ball, Bound, Cell, Covariance, Ending, Exponent, Halves, Lipschitz, Method, Optimizer, Outcome, Simulation,
    SimulationOptions, Start, Sweep, SweepOptions, Training, Trajectory, simulate, sweep,
};
pub use population::Truth;
pub use synthetic::{Inputs, Recipe, Synthetic, generate};
