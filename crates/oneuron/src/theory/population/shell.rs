//! The risk and its gradient for students of one norm `s`, at any overlap `a`.
//!
//! With `u` and `v` standard normals of correlation `a`, everything follows from three expectations:
//! the risk R = ½E[(σ(su) − σ(v))²], D = ∂R/∂s, and B = E[σ′(su)·σ′(v)] = −(∂R/∂a)/s.
//! At a jump, σ′ has a point mass.
//! Each is a power series in `a`. A kink makes the series slow near a = ±1, and there the plane is integrated directly.

use super::{Estimate, Population};
use crate::math::normal::normal_density;
use crate::math::quadrature::{QuadratureOrder, Rule};
use crate::math::vector::dot;

/// The terms that are kept for a norm other than 1.
const ORDER: usize = 256;

pub(crate) struct Shell<'a> {
    population: &'a Population,
    pub norm: f64,
    /// The coefficients of aᵏ in R, D, B and the error of B.
    series: Vec<[f64; 4]>,
    /// The first power in B that is not 0.
    lead: usize,
    /// The number of terms, with the zeros at the end that `series` leaves out.
    terms: usize,
    /// By Cauchy-Schwarz, the terms of B that are left out sum to at most `tail·|a|^terms`.
    tail: f64,
    /// The bound √(E[σ′(su)²]·E[σ′(v)²]) on |B|.
    pub size: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moments {
    pub risk: f64,
    /// D.
    pub radial: f64,
    /// B. On the unit sphere, this is f′(a).
    pub alignment: Estimate,
}

impl Population {
    pub fn shell(&self, norm: f64) -> Shell<'_> {
        let mut rule = self.rule(norm, ORDER, QuadratureOrder::Coarse);
        let [mut values, mut slopes] = self.jets(norm, 0.0, &rule.nodes);
        let mean = |term: &dyn Fn(usize) -> f64| (0..values.len()).map(|i| rule.weights[i] * term(i)).sum::<f64>();
        let [value, square, slope_square] =
            [mean(&|i| values[i]), mean(&|i| values[i].powi(2)), mean(&|i| slopes[i].powi(2))];
        self.add_point_masses(norm, &mut rule, [&mut values, &mut slopes]);
        let stretch = (0..values.len()).map(|i| rule.weights[i] * values[i] * slopes[i] * rule.nodes[i]).sum();
        Shell::new(self, norm, &rule.hermite(&slopes, ORDER), [value, square, slope_square, stretch])
    }

    /// Appends a node for each jump of σ(norm·u), with the mean of its two sides as the value and its height as the slope.
    fn add_point_masses(&self, norm: f64, rule: &mut Rule, [values, slopes]: [&mut Vec<f64>; 2]) {
        for &[at, height] in self.jumps.iter().filter(|[at, _]| (at / norm).abs() < self.reach) {
            rule.nodes.push(at / norm);
            rule.weights.push(normal_density(at / norm) / norm);
            values.push(self.activation.jet(at - 1e-13 * (1.0 + at.abs()))[0] + 0.5 * height);
            slopes.push(height);
        }
    }

    /// The shell of norm 1, whose series has the activation's own coefficients, with their exact zeros.
    pub fn sphere(&self) -> Shell<'_> {
        // By parts, E[z·σ·σ′] = E[(z² − 1)·σ²]/2.
        let [stretch] = self.expect(1.0, |z, [value, _], _| [0.5 * (z * z - 1.0) * value * value]);
        Shell::new(self, 1.0, &self.slope_hermite(), [self.hermite[0], self.norm2, self.curvature[0], stretch.value])
    }

    /// The Hermite coefficients of σ′.
    fn slope_hermite(&self) -> Vec<f64> {
        self.hermite.iter().enumerate().skip(1).map(|(k, value)| (k as f64).sqrt() * value).collect()
    }
}

impl<'a> Shell<'a> {
    /// From the Hermite coefficients `p` of σ′(sz), and the means of σ(sz), σ(sz)², σ′(sz)² and σ(sz)·σ′(sz)·z.
    fn new(population: &'a Population, norm: f64, p: &[f64], [mean, square, slope_square, stretch]: [f64; 4]) -> Self {
        let teacher = population.teacher();
        let t = &teacher.hermite;
        let q = teacher.slope_hermite();
        let terms = p.len().min(q.len()) - 1;
        let root = |k: usize| (k as f64).sqrt();
        let term = |k: usize| {
            let [risk, radial] = match k {
                0 => [0.5 * (square + teacher.norm2) - mean * t[0], stretch - p[1] * t[0]],
                _ => [-norm * p[k - 1] / root(k) * t[k], -(root(k + 1) * p[k + 1] + root(k) * p[k - 1]) * t[k]],
            };
            // A coefficient that is within its error is taken to vanish.
            let inherited = root(k + 1) * (teacher.hermite_error * p[k].abs() + population.hermite_error * q[k].abs());
            let product = p[k] * q[k];
            [risk, radial, product, 1e-13 * product.abs() + if product == 0.0 { 0.0 } else { 0.5 * inherited }]
        };
        let rest = |whole: f64, kept: &[f64]| (whole - dot(kept, kept)).max(0.0) + 1e-15 * whole;
        let size = (slope_square.max(dot(&p[..16], &p[..16])) * teacher.curvature[0]).sqrt();
        // The terms of a jump fall like 1/√k, so those that matter here sum to a bounded multiple of the first.
        let tail = match population.has_jumps() {
            true => 100.0 * size,
            false => (rest(slope_square, &p[..terms]) * rest(teacher.curvature[0], &q[..terms])).sqrt(),
        };
        let needed = t[..=terms].iter().rposition(|&value| value != 0.0).map_or(1, |last| terms.min(last + 1));
        let series: Vec<[f64; 4]> = (0..needed).map(term).collect();
        let lead = series.iter().position(|term| term[2] != 0.0).unwrap_or(0);
        Self { population, norm, series, lead, terms, tail, size }
    }

    /// The moments to about 13 digits.
    pub fn at(&self, a: f64) -> Moments {
        if self.has_series_at(a, 1e-13) { self.series_at(a) } else { self.integrated_at(a, QuadratureOrder::Coarse) }
    }

    /// B, with an error that a second rule has checked.
    pub fn checked_alignment(&self, a: f64) -> Estimate {
        let coarse = self.at(a).alignment;
        if self.has_series_at(a, 1e-13) || coarse.value.is_infinite() {
            return coarse;
        }
        let fine = self.integrated_at(a, QuadratureOrder::Fine).alignment;
        Estimate { error: fine.error + (fine.value - coarse.value).abs(), ..fine }
    }

    /// The moments without a double integral: exact at a = ±1, and as good as the series elsewhere.
    pub fn roughly_at(&self, a: f64) -> Moments {
        if a.abs() == 1.0 { self.at(a) } else { self.series_at(a) }
    }

    /// Whether the series is accurate to a relative `tolerance`.
    pub fn has_series_at(&self, a: f64, tolerance: f64) -> bool {
        self.left_out(a) <= tolerance * self.size
    }

    fn left_out(&self, a: f64) -> f64 {
        self.tail * a.abs().powi(self.terms as i32)
    }

    fn series_at(&self, a: f64) -> Moments {
        let [mut risk, mut radial, mut value, mut error] = [0.0; 4];
        // The terms after these are below e⁻¹⁰⁰ of the largest.
        let count = ((-100.0 / a.abs().min(0.999).ln()) as usize).saturating_add(self.lead + 3);
        for term in self.series.iter().take(count).rev() {
            risk = risk * a + term[0];
            radial = radial * a + term[1];
            value = value * a + term[2];
            error = error * a.abs() + term[3];
        }
        Moments { risk: risk.max(0.0), radial, alignment: Estimate { value, error: error + self.left_out(a) } }
    }

    fn integrated_at(&self, a: f64, grade: QuadratureOrder) -> Moments {
        let moments = self.double_integral(a, grade);
        if a.abs() < 1.0 || !self.population.has_jumps() {
            return moments;
        }
        // Where a jump of the student meets one of the teacher, B grows without bound as the angle closes.
        let near = self.double_integral(a * (1.0 - 1e-14), grade).alignment;
        let is_unbounded = near.value.abs() > 1e3 * self.size;
        let error = if is_unbounded { 0.0 } else { 1e-6 * self.size };
        Moments {
            alignment: Estimate { value: if is_unbounded { near.value * f64::INFINITY } else { near.value }, error },
            ..moments
        }
    }

    fn double_integral(&self, a: f64, grade: QuadratureOrder) -> Moments {
        let Self { population, norm: s, .. } = *self;
        let teacher = population.teacher();
        let c = ((1.0 - a) * (1.0 + a)).sqrt();
        // Averaging over v = a·u + c·y rounds each of the teacher's breaks off within a few c.
        let breaks = teacher.activation.shape().break_positions(|_| true);
        let rounded = breaks.flat_map(|at| [-8.0, -4.0, -2.0, 2.0, 4.0, 8.0].map(|j| (at + j * c) / a));
        let edges = population.edges_of(s, 0.0).chain(teacher.edges_of(a, 0.0)).chain(population.gaussian_edges(0));
        let mut outer = Rule::gaussian(edges.chain(rounded.filter(|u| u.abs() < population.reach)), grade);
        let ordinary = outer.nodes.len();
        let [mut values, mut slopes] = population.jets(s, 0.0, &outer.nodes);
        population.add_point_masses(s, &mut outer, [&mut values, &mut slopes]);
        let [means, variances, mean_slopes] = teacher.given(a, c, &outer.nodes, grade);
        let mut sums = [0.0; 4];
        for (i, (u, weight)) in outer.nodes.iter().zip(outer.weights).enumerate() {
            let gap = values[i] - means[i];
            let product = slopes[i] * mean_slopes[i];
            let risk = if i < ordinary { 0.5 * (gap * gap + variances[i]) } else { 0.0 };
            let terms = [risk, gap * slopes[i] * u, product, product.abs()];
            (0..4).for_each(|k| sums[k] += weight * terms[k]);
        }
        let inherited = (population.activation.error() + teacher.activation.error()) * self.size.sqrt();
        Moments {
            risk: sums[0],
            radial: sums[1],
            alignment: Estimate { value: sums[2], error: 1e-12 * sums[3] + inherited },
        }
    }

    /// The risk at the angle to w* that has this cosine and sine.
    pub fn risk(&self, [a, c]: [f64; 2]) -> f64 {
        let at = self.at(a);
        // Near w*, the series cancels and `a` rounds to 1. There the risk is its quadratic form.
        let [across, along] = self.population.curvature;
        let quadratic = 0.5 * (across * (self.norm * c).powi(2) + along * (self.norm * a.abs() - 1.0).powi(2));
        let is_near = quadratic < 1e-9 * across && (a > 0.0 || self.population.is_even());
        if is_near { quadratic } else { at.risk }
    }
}

impl Moments {
    /// The parts of the risk's gradient along w* and across it, towards w, at the angle that has this cosine and sine.
    pub fn gradient(&self, [a, c]: [f64; 2]) -> [f64; 2] {
        let Self { radial, alignment, .. } = *self;
        [a * radial - c * c * alignment.value, c * (radial + a * alignment.value)]
    }
}

impl Population {
    /// The mean and variance of σ(v), and the mean of σ′(v), for v = a·u + c·y and each u.
    fn given(&self, a: f64, c: f64, u: &[f64], grade: QuadratureOrder) -> [Vec<f64>; 3] {
        if c == 0.0 {
            let [values, slopes] = self.jets(a, 0.0, u);
            return [values, vec![0.0; u.len()], slopes];
        }
        let mut moments = [(); 3].map(|()| Vec::with_capacity(u.len()));
        for u in u {
            let rule = Rule::gaussian(self.gaussian_edges(0).chain(self.edges_of(c, a * u)), grade);
            let [values, slopes] = self.jets(c, a * u, &rule.nodes);
            let mean = dot(&rule.weights, &values);
            moments[0].push(mean);
            moments[1]
                .push(rule.weights.iter().zip(values).map(|(weight, value)| weight * (value - mean).powi(2)).sum());
            let of_jumps = self.jumps.iter().map(|[at, height]| height * normal_density((at - a * u) / c) / c);
            moments[2].push(dot(&rule.weights, &slopes) + of_jumps.sum::<f64>());
        }
        moments
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{PI, TAU};

    use super::*;

    fn population(formula: &str) -> Population {
        Population::new(&formula.parse().unwrap(), 0).unwrap()
    }

    #[test]
    fn relu_matches_the_arc_cosine_kernel() {
        let relu = population("relu");
        for shell in [relu.sphere(), relu.shell(0.3), relu.shell(1.7)] {
            for a in [-1.0, -0.9999, -0.98, -0.4, 0.0, 0.7, 0.99, 1.0 - 1e-12, 1.0_f64] {
                let (s, kernel) = (shell.norm, ((1.0 - a * a).sqrt() + (PI - a.acos()) * a) / TAU);
                let Moments { risk, radial, alignment } = shell.at(a);
                assert!((risk - (0.25 * (s * s + 1.0) - s * kernel)).abs() < 1e-12, "{s}, {a}");
                assert!((radial - (0.5 * s - kernel)).abs() < 1e-12, "{s}, {a}");
                assert!((alignment.value - (0.5 - a.acos() / TAU)).abs() < 1e-12, "{s}, {a}");
            }
        }
    }

    #[test]
    fn silu_matches_published_values_by_both_routes() {
        let silu = population("silu");
        for Moments { risk, radial, alignment } in
            [silu.shell(1.3).series_at(0.4), silu.shell(1.3).integrated_at(0.4, QuadratureOrder::Coarse)]
        {
            let errors = [risk - 0.29653271486, radial - 0.39344743405, alignment.value - 0.30514402954];
            assert!(errors.iter().all(|error| error.abs() < 1e-11), "{errors:?}");
        }
    }
}
