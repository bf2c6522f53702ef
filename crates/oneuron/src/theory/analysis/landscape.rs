//! The landscape on the sphere: where the flow stands still, which starts succeed, and how long they take.

use super::sphere::{Critical, CriticalKind};
use crate::math::minimum::minimize_scalar;
use crate::math::quadrature::{QuadratureOrder, Rule};
use crate::math::roots::{find_root, find_roots_on_grid};
use crate::math::vector::{geomspace, linspace};
use crate::theory::population::{Population, Shell, chance_of_overlap_above};

pub(crate) struct Landscape<'a> {
    pub population: &'a Population,
    pub sphere: Shell<'a>,
    /// From a = −1 to 1.
    pub critical_points: Vec<Critical>,
    /// Below this overlap, f′ may be too small for its sign to be known.
    unresolved_below: f64,
}

/// The starts that end at w*, or at −w* if only that is the best fit.
#[derive(Clone, Copy)]
struct Basin {
    /// The sign of that end. Overlaps are measured towards it.
    side: f64,
    /// The overlap of the rim.
    rim: f64,
}

impl<'a> Landscape<'a> {
    pub fn of(population: &'a Population) -> Self {
        let mut landscape =
            Self { population, sphere: population.sphere(), critical_points: Vec::new(), unresolved_below: -1.0 };
        landscape.find_critical_points();
        landscape
    }

    /// f′, or 0 where it is within its error.
    fn slope(&self, a: f64) -> f64 {
        self.sphere.at(a).alignment.or_zero()
    }

    /// For the student's own activation, f′ is positive on (0, 1], so only the lower half needs a search.
    fn grid(&self) -> Vec<f64> {
        let near_the_end = geomspace(1e-6, 0.02, 8).map(|gap| gap - 1.0).filter(|_| !self.has_known_signs());
        let near_zero = geomspace(1e-12, 0.003, 40).map(|gap| -gap);
        let lower = linspace(-0.97, -0.004, 250).chain(near_the_end).chain(near_zero).chain([-1.0]);
        let mut grid: Vec<f64> = lower.clone().chain([0.0]).collect();
        if self.population.has_other_teacher() {
            grid.extend(lower.map(|a| -a));
        } else {
            grid.push(1.0);
        }
        grid.sort_by(f64::total_cmp);
        grid
    }

    fn find_critical_points(&mut self) {
        use CriticalKind::{Maximum, Optimum, Stall, Trap};
        let population = self.population;
        let mut grid = self.grid();
        let mut values: Vec<f64> = grid.iter().map(|&a| self.slope(a)).collect();
        let is_lost = |k: &usize| grid[k + 1] < -0.003 && values[*k] == 0.0 && values[k + 1] == 0.0;
        self.unresolved_below = (0..grid.len() - 1).rfind(is_lost).map_or(-1.0, |k| grid[k + 1]);

        let mut points = Vec::new();
        // Between samples of one sign, a dip of |f′| may touch zero or cross it.
        for k in (1..grid.len() - 2).rev() {
            let [before, at, after] = [k - 1, k, k + 1].map(|j| values[j] * values[k].signum());
            let has_series = [k - 1, k + 1].iter().all(|&j| self.sphere.has_series_at(grid[j], 1e-13));
            if 0.0 < at && at < before && at <= after && has_series {
                let height = |a: f64| self.sphere.at(a).alignment.value * values[k].signum();
                let [a, _] = minimize_scalar(height, [grid[k - 1], grid[k], grid[k + 1]], 60);
                match self.slope(a) {
                    0.0 if grid[k] > self.unresolved_below => points.push((a, Stall)),
                    value => (grid[k], values[k]) = (a, value),
                }
            }
        }
        let slopes = |a: &[f64]| if a == grid { values.clone() } else { a.iter().map(|&a| self.slope(a)).collect() };
        let roots = find_roots_on_grid(slopes, &grid, 0.0);
        points.extend(roots.into_iter().map(|root| (root.position, if root.is_increasing { Maximum } else { Trap })));
        let mut signs = values.iter().filter(|&&value| value != 0.0);
        let [first, last] = [signs.clone().next(), signs.next_back()].map(|value| value.copied().unwrap_or(0.0));
        points
            .extend([(-1.0, if first < 0.0 { Trap } else { Maximum }), (1.0, if last > 0.0 { Trap } else { Maximum })]);
        let exponent = population.information_exponent();
        if exponent > 1 && exponent % 2 == 1 {
            points.push((0.0, Stall));
        }
        points.sort_by(|a, b| a.0.total_cmp(&b.0));

        let critical =
            |(overlap, kind): (f64, CriticalKind)| Critical { overlap, kind, risk: self.sphere.at(overlap).risk };
        self.critical_points = points.into_iter().map(critical).collect();
        let lowest = self.critical_points.iter().map(|point| point.risk).fold(f64::INFINITY, f64::min);
        for point in self.critical_points.iter_mut().filter(|point| point.kind == Trap) {
            if population.has_other_teacher() {
                point.kind = if point.risk <= lowest + population.risk_error() { Optimum } else { Trap };
            } else if point.overlap == 1.0 || point.overlap == -1.0 && population.is_even() {
                *point = Critical { kind: Optimum, risk: 0.0, ..*point };
            }
        }
    }

    /// Whether the sign of f′ follows from the shape of σ: it is that of a if σ is even, and positive if σ is odd or monotone.
    fn has_known_signs(&self) -> bool {
        let population = self.population;
        !population.has_other_teacher() && (population.is_even() || population.is_odd() || population.is_monotone())
    }

    /// Whether f′ is resolved wherever a start in this dimension is likely to lie.
    pub fn is_resolved(&self, dim: usize) -> bool {
        const UNLIKELY: f64 = 1e-6;
        let is_seen = self.has_known_signs() || chance_of_overlap_above(-self.unresolved_below, dim) < UNLIKELY;
        is_seen && self.population.has_resolved_exponent()
    }

    /// The chance of a start between two critical points of which neither is an optimum. NaN if it is below resolution.
    pub fn failure_probability(&self, dim: usize) -> f64 {
        if !self.is_resolved(dim) && !self.has_known_signs() {
            return f64::NAN;
        }
        let is_lost = |ends: &&[Critical; 2]| ends.iter().all(|end| end.kind != CriticalKind::Optimum);
        let chance = |[low, high]: &[Critical; 2]| {
            // Each tail is taken on its own side, where it keeps its digits.
            let [near, far] =
                if high.overlap <= 0.0 { [-high.overlap, -low.overlap] } else { [low.overlap, high.overlap] };
            chance_of_overlap_above(near, dim) - chance_of_overlap_above(far, dim)
        };
        self.critical_points.array_windows().filter(is_lost).map(chance).sum::<f64>() + 0.0
    }

    fn basin(&self) -> Option<Basin> {
        let points = &self.critical_points;
        let ends = [(1.0, points.len() - 1, points.len() - 2), (-1.0, 0, 1)];
        let (side, _, rim) = ends.into_iter().find(|&(_, end, _)| points[end].kind == CriticalKind::Optimum)?;
        Some(Basin { side, rim: side * points[rim].overlap })
    }

    /// The overlap that this `share` of the starts in the basin exceed. Those that start higher arrive sooner.
    pub fn start_behind(&self, share: f64, dim: usize) -> f64 {
        let Some(Basin { rim, .. }) = self.basin() else { return f64::NAN };
        let wanted = share * chance_of_overlap_above(rim, dim);
        let spread = 6.0 / (dim as f64).sqrt();
        let ends = [rim.max(-spread), (rim.max(0.0) + spread).min(1.0)];
        if wanted == 0.5 {
            0.0
        } else {
            find_root(|a| chance_of_overlap_above(a, dim) - wanted, ends).unwrap_or(f64::NAN)
        }
    }

    /// The way from one overlap to another, as a rule over u = artanh a, with f′ at its nodes. `None` outside the basin.
    pub fn path(&self, start: f64, end: f64) -> Option<Path> {
        let Basin { side, .. } =
            self.basin().filter(|basin| start > basin.rim && self.population.has_resolved_exponent())?;
        let [from, to] = [start.min(end), end].map(f64::atanh);
        // Near 0, f′ changes on the scale at which its first term gives way to the others.
        let finest = (0.1 * self.slope(0.0).abs() / self.population.curvature[0]).clamp(1e-15, 0.02).max(from);
        let ratio = 1.0 + 2.0 / (1.0 + self.population.information_exponent() as f64).sqrt();
        let distances =
            std::iter::successors(Some(finest), |u| Some((ratio * u).min(u + 0.25))).take_while(|&u| u < to.max(-from));
        let edges = distances.flat_map(|u| [-u, u]).filter(|&u| from < u && u < to).chain([from, to]);
        let rule = Rule::from_edges(edges, QuadratureOrder::Coarse);
        let speeds = rule.nodes.iter().map(|u| side * self.sphere.at(side * u.tanh()).alignment.value).collect();
        Some(Path { rule, speeds, side })
    }

    /// ∫ da/(f′(a)·(1 − a²)), which is ∫ du/f′. NaN if the flow never arrives, or the time is below resolution.
    pub fn travel_time(&self, start: f64, end: f64) -> f64 {
        let time =
            |path: Path| path.rule.weights.iter().zip(&path.speeds).map(|(weight, speed)| weight / speed).sum::<f64>();
        self.path(start, end).map_or(f64::NAN, time) + 0.0
    }
}

pub(crate) struct Path {
    pub rule: Rule,
    /// du/dt at each node.
    pub speeds: Vec<f64>,
    /// The sign of the end at which it aims.
    pub side: f64,
}
