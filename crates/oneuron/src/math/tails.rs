//! Upper-tail probabilities (p-values) of test statistics.

use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::checked_gamma_ur;

/// The log probability that `model_dof` of `model_dof + residual_dof` directions explain `r_squared` of normal noise.
///
/// This is the F test. Where its value underflows, Chernoff's bound is used.
pub(crate) fn compute_f_test_log_p_value(r_squared: f64, model_dof: f64, residual_dof: f64) -> f64 {
    let unexplained = (1.0 - r_squared).clamp(1e-300, 1.0);
    let Ok(p_value) = checked_beta_reg(0.5 * residual_dof, 0.5 * model_dof, unexplained) else { return 0.0 };
    if p_value.is_normal() {
        return p_value.ln();
    }
    let total_dof = model_dof + residual_dof;
    0.5 * (model_dof * (r_squared * total_dof / model_dof).ln()
        + residual_dof * (unexplained * total_dof / residual_dof).ln())
}

/// The probability that χ² with `dof` degrees of freedom exceeds `value`.
pub(crate) fn compute_chi_square_p_value(value: f64, dof: f64) -> f64 {
    checked_gamma_ur(0.5 * dof, 0.5 * value).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_have_their_closed_forms() {
        // For `model_dof` = 2, p = (1 − r_squared)^(residual_dof/2); χ² with two degrees of freedom is exponential.
        assert!((compute_f_test_log_p_value(0.9, 2.0, 10.0) - 5.0 * 0.1_f64.ln()).abs() < 1e-10);
        assert!((compute_f_test_log_p_value(0.9, 2.0, 1e4) / (5e3 * 0.1_f64.ln()) - 1.0).abs() < 1e-3);
        assert!((compute_chi_square_p_value(7.0, 2.0) - (-3.5_f64).exp()).abs() < 1e-12);
    }
}
