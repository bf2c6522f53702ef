//! The numbers that the diagnosis reads, from the sums of one lane.

use std::array::from_fn;

use oneuron_kernels::{LANES, Lanes};

use super::newton::{Minimum, Start};
use super::rows::{LaneStandardization, Rows};
use super::{LanesEvaluator, Task, UNEXPLAINED};
use crate::diagnostics::RowStatistics;
use crate::evaluator::Exactness;
use crate::math::serial::{detect_trend, screen_for_trend};
use crate::optimize::Termination;
use crate::problem::{FitSummary, Location, SearchRecord, TermStatistics};

/// The statistics of each lane that has just reached a minimum. One that leaves a trend, or much of the variance, has
/// none, since a search may find a better one.
pub(super) fn measure_rows(
    outcomes: &[Result<Minimum, Start>; LANES],
    rows: &Rows,
    task: &mut Task,
) -> [Option<RowStatistics>; LANES] {
    let residuals = task.newton.standardize_residuals(rows);
    let may_have_trend = screen_for_trend(residuals, &mut task.pooled);
    let [largest, second_largest] = find_largest_squares(rows);
    from_fn(|lane| {
        let standardization = &rows.standardizations[lane];
        let minimum =
            outcomes[lane].as_ref().ok().filter(|it| UNEXPLAINED.contains(&(it.loss / standardization.variance)))?;
        let list_residuals =
            || Vec::from_iter(residuals[..standardization.row_count].iter().map(|residuals| residuals[lane]));
        let has_trend = may_have_trend[lane] && detect_trend(&list_residuals()).is_some();
        (!has_trend).then_some(RowStatistics {
            count: standardization.row_count,
            residual_squares: minimum.loss,
            trimmed_squares: standardization.variance - largest[lane],
            largest_squares: [largest[lane], second_largest[lane]],
            is_dilution_series: standardization.is_dilution_series,
            ..RowStatistics::default()
        })
    })
}

/// See [`RowStatistics::largest_squares`]. Removing a row of weight w and deviation d takes w·d²/(1 − w).
fn find_largest_squares(rows: &Rows) -> [Lanes; 2] {
    let means = rows.standardizations.map(|standardization| standardization.mean);
    let [mut largest, mut second_largest] = [[0.0; LANES]; 2];
    let max = |a: f64, b: f64| if a > b { a } else { b };
    for (targets, factors) in rows.targets.iter().zip(&rows.removal_factors) {
        for lane in 0..LANES {
            let square = factors[lane] * (targets[lane] - means[lane]).powi(2);
            second_largest[lane] =
                max(second_largest[lane], if square < largest[lane] { square } else { largest[lane] });
            largest[lane] = max(largest[lane], square);
        }
    }
    [largest, second_largest]
}

impl LanesEvaluator<'_> {
    pub(super) fn summarize_fit(&self, minimum: &Minimum, standardization: &LaneStandardization) -> FitSummary {
        let parameter_count = self.neuron.count_parameters();
        FitSummary {
            row_count: standardization.row_count,
            occurrence_count: standardization.row_count as f64,
            has_trials: false,
            has_constant_target: standardization.is_constant(self.target_rounding),
            parameter_count: parameter_count as f64,
            rigid_parameter_count: parameter_count,
            weight_count: 1,
            rank: 1,
            chi_square: minimum.loss * standardization.squares,
            residual_dof: standardization.row_count as f64 - parameter_count as f64,
            dispersion: self.dispersion,
            exactness: Exactness::Noisy,
            termination: Termination::Converged,
            record: SearchRecord::default(),
        }
    }

    /// The rise in the lane's loss that amounts to a χ² of 1.
    pub(super) fn compute_unit_chi_square(&self, minimum: &Minimum, standardization: &LaneStandardization) -> f64 {
        let residual_dof = standardization.row_count as f64 - self.neuron.count_parameters() as f64;
        self.dispersion.unit_chi_square(minimum.loss * standardization.squares, residual_dof) / standardization.squares
    }

    pub(super) fn measure_term(&self, minimum: &Minimum, standardization: &LaneStandardization) -> TermStatistics {
        let Minimum { slope, intercept, .. } = *minimum;
        let unit = self.compute_unit_chi_square(minimum, standardization);
        let [of_intercept, mixed, of_slope] = minimum.inverse.unwrap_or([f64::INFINITY, 0.0, f64::INFINITY]);
        let to_location = |center: f64| {
            let position = (center - intercept) / slope;
            let variance = unit * (of_intercept + position * (2.0 * mixed + position * of_slope));
            let range @ [low, _] = standardization.input_range();
            let slope = slope / standardization.range;
            Location {
                value: low + standardization.range * position,
                stderr: variance.sqrt() / slope.abs(),
                slope,
                range,
            }
        };
        TermStatistics {
            traits: Some(self.traits),
            slope_variance: if self.neuron.weight.is_some() { 0.0 } else { unit * of_slope / (slope * slope) },
            scale_variance: if self.traits.has_scale {
                unit * minimum.scale_inverse / minimum.scale.powi(2)
            } else {
                0.0
            },
            length: slope.abs() * standardization.input_spread,
            location: self.traits.center.map(to_location),
            ..TermStatistics::UNMEASURED
        }
    }
}
