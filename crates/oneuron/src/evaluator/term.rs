//! The evaluator-independent description of one neuron along its linear predictor.

use super::IndexBlock;
use super::index_block::SCALE;
use crate::Activation;
use crate::formula::curves::Kind;
use crate::formula::grid::{get_feature_centre, get_feature_width, has_plateaus};
use crate::model::{Free, Redundancy};

/// The properties of a neuron that select the tests of its parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TermTraits {
    /// The column of its input, if it has only one.
    pub column: Option<usize>,
    /// Whether the linear predictor is linear in the logarithm of that column.
    pub is_log: bool,
    /// The value of the linear predictor at the middle of its step or peak, if it has one input and a free intercept.
    pub center: Option<f64>,
    /// The width of the activation's features, on the scale of the linear predictor.
    pub feature_width: f64,
    /// False if a second width can replace the slope, as the Lorentzian width of a Voigt peak does.
    pub needs_slope: bool,
    /// False for an exponential, whose scale depends on the origin of the input.
    pub has_scale: bool,
}

impl TermTraits {
    /// `None` for a line, and for an activation with a symmetry that makes its slope redundant.
    pub fn new(activation: &Activation, free: Free, column: Option<usize>) -> Option<Self> {
        let member = activation.representative_member();
        let is_redundant = |redundancy| redundancy != Redundancy::Intercept || column.is_none();
        if member.is_line() || Redundancy::find_all(member, free).any(is_redundant) {
            return None;
        }
        let declares = |kind: Kind| activation.curve().is_some_and(|curve| curve.has_parameter(kind));
        let center = match activation.curve() {
            Some(_) => (declares(Kind::Location) && member.period().is_none()).then_some(0.0),
            None => has_plateaus(member).then(|| get_feature_centre(member)),
        };
        Some(Self {
            column,
            is_log: activation.is_log(),
            center: center.filter(|_| column.is_some() && free.intercept),
            feature_width: get_feature_width(member),
            needs_slope: !declares(Kind::Length),
            has_scale: !member.is_exponential(),
        })
    }
}

/// A neuron at some point, on standardized inputs and targets.
#[derive(Clone, Copy)]
pub(crate) struct TermState {
    pub block: IndexBlock,
    /// Whether each unknown of the block is free.
    pub is_free: [bool; 4],
    /// The norm of the coefficients.
    pub length: f64,
    /// The linear predictor at the center of the data.
    pub intercept: f64,
    pub scale: f64,
}

impl TermState {
    /// gᵀ·H⁻¹·g for the block H and a `gradient` g. It is infinite if a free unknown is confounded with the others.
    pub fn compute_variance(&self, gradient: [f64; 4]) -> f64 {
        let solution = self.block.solve(self.is_free, gradient);
        // The scale is eliminated last, so its variance is right even if the slope and the intercept are confounded.
        let is_scale_only = (0..4).all(|k| k == SCALE || gradient[k] == 0.0);
        let is_constant = (0..4).all(|k| !self.is_free[k] || gradient[k] == 0.0);
        let compute_contribution = |k: usize| match solution[k] {
            Some(entry) => entry * gradient[k],
            None if !self.is_free[k] || is_constant || is_scale_only && k != SCALE => 0.0,
            None => f64::INFINITY,
        };
        (0..4).map(compute_contribution).sum()
    }

    /// The change that multiplies the slope by `factor`, about the point where the curve is steepest.
    pub fn steepen(&self, factor: f64) -> TermChange {
        let pivot = self.block.find_steepest_position().unwrap_or(-self.intercept);
        TermChange { stretch: factor, shift: (1.0 - factor) * pivot, scale: self.scale, offset_shift: 0.0 }
    }
}

/// A change of one neuron, and of the model's offset, in the units of a [`TermState`].
#[derive(Clone, Copy)]
pub(crate) struct TermChange {
    /// The factor on the coefficients.
    pub stretch: f64,
    /// The increment of the intercept.
    pub shift: f64,
    /// The new scale.
    pub scale: f64,
    /// The increment of the offset.
    pub offset_shift: f64,
}
