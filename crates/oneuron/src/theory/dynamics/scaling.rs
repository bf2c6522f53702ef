//! Power laws through the results of a sweep.

use oneuron_kernels::Symmetric;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::math::vector::{add_multiple, dot, subtract_mean};

/// The exponent of one factor in a power law.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Exponent {
    /// Its least-squares estimate.
    pub estimate: f64,
    /// Its 95% interval, if there are more points than parameters.
    pub interval: Option<[f64; 2]>,
}

/// The exponents of some `factors`, each with a value for each of the `results`. One that does not vary has none.
pub(super) fn power_law<const N: usize>(factors: [Vec<f64>; N], results: &[f64]) -> [Option<Exponent>; N] {
    let logarithms = |values: &[f64]| subtract_mean(&Vec::from_iter(values.iter().map(|value| value.ln())));
    let all = factors.map(|factor| logarithms(&factor));
    let varying: Vec<usize> = (0..N).filter(|&k| dot(&all[k], &all[k]) > 1e-12).collect();
    let gram = Symmetric::from_fn(varying.len(), |i, j| dot(&all[varying[i]], &all[varying[j]]));
    let is_determined = |factor: &oneuron_kernels::Cholesky| factor.pivots().all(|pivot| pivot > 1e-4);
    let Some(factor) = (!varying.is_empty()).then(|| gram.cholesky()).flatten().filter(is_determined) else {
        return [None; N];
    };

    let mut residuals = logarithms(results);
    let mut estimates: Vec<f64> = varying.iter().map(|&k| dot(&all[k], &residuals)).collect();
    factor.solve(&mut estimates);
    varying.iter().zip(&estimates).for_each(|(&k, estimate)| add_multiple(&mut residuals, -estimate, &all[k]));
    let degrees = results.len() as f64 - 1.0 - varying.len() as f64;
    std::array::from_fn(|k| {
        let place = varying.iter().position(|&known| known == k)?;
        let mut column: Vec<f64> = (0..varying.len()).map(|i| f64::from(i == place)).collect();
        factor.solve(&mut column);
        let error = (column[place] * dot(&residuals, &residuals) / degrees).sqrt();
        let half = StudentsT::new(0.0, 1.0, degrees).ok().map(|student| student.inverse_cdf(0.975) * error);
        let estimate = Some(estimates[place]).filter(|estimate| estimate.is_finite())?;
        Some(Exponent { estimate, interval: half.map(|half| [estimate - half, estimate + half]) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_law_gives_its_exponents_and_a_scatter_its_interval() {
        let [n, d] = [vec![10.0, 100.0, 10.0, 1000.0], vec![2.0, 2.0, 8.0, 4.0]];
        let results: Vec<f64> = n.iter().zip(&d).map(|(n, d): (&f64, _)| 3.0 * d / n.sqrt()).collect();
        let [by_n, by_d, constant] = power_law([n, d, vec![7.0; 4]], &results);
        assert!(
            (by_n.unwrap().estimate + 0.5).abs() < 1e-12
                && (by_d.unwrap().estimate - 1.0).abs() < 1e-12
                && constant.is_none()
        );
        // The logarithms are 0, 2 and 2 at 0, 1 and 2: slope 1, with error 1/√3 and one degree of freedom.
        let [slope] = power_law([[0.0, 1.0, 2.0].map(f64::exp).into()], &[0.0, 2.0, 2.0].map(f64::exp));
        assert!((slope.unwrap().interval.unwrap()[1] - 1.0 - 12.706205 / 3_f64.sqrt()).abs() < 1e-5);
    }
}
