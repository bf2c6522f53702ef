//! A function as a Chebyshev series on each of some intervals.

/// Beyond the first and the last piece, it follows its tangent.
#[derive(Clone, Debug, PartialEq)]
pub struct Piecewise {
    edges: Vec<f64>,
    /// The coefficients of each piece, from degree 0 on.
    series: Vec<Vec<f64>>,
}

impl Piecewise {
    /// `None` unless the edges rise, and there is a series between each two.
    pub fn new(edges: Vec<f64>, series: Vec<Vec<f64>>) -> Option<Self> {
        let is_finite = edges.iter().chain(series.iter().flatten()).all(|number| number.is_finite());
        let is_whole = !series.is_empty() && edges.len() == series.len() + 1 && !series.iter().any(Vec::is_empty);
        (is_finite && is_whole && edges.is_sorted_by(|a, b| a < b)).then_some(Self { edges, series })
    }

    /// The ends of the pieces.
    pub fn edges(&self) -> &[f64] {
        &self.edges
    }

    /// The coefficients of each piece.
    pub fn series(&self) -> &[Vec<f64>] {
        &self.series
    }

    /// The value and two derivatives. At an inner edge, each is the mean of its two sides.
    pub fn jet(&self, z: f64) -> [f64; 3] {
        let last = self.series.len() - 1;
        let inside = z.clamp(self.edges[0], self.edges[last + 1]);
        let piece = self.edges[1..=last].partition_point(|&edge| edge <= inside);
        let jet = self.of_piece(piece, inside);
        if inside != z {
            [jet[0] + jet[1] * (z - inside), jet[1], 0.0]
        } else if piece > 0 && z == self.edges[piece] {
            let before = self.of_piece(piece - 1, z);
            [0, 1, 2].map(|order| jet[order].midpoint(before[order]))
        } else {
            jet
        }
    }

    /// The jet of one piece, by Clenshaw's recurrence bₖ = cₖ + 2t·bₖ₊₁ − bₖ₊₂ and its derivatives.
    pub fn of_piece(&self, piece: usize, z: f64) -> [f64; 3] {
        let half = 0.5 * (self.edges[piece + 1] - self.edges[piece]);
        let t = (z - self.edges[piece]) / half - 1.0;
        let step = |factor: f64, term: f64, next: [f64; 3], after: [f64; 3]| {
            [
                term + factor * t * next[0] - after[0],
                factor * (next[0] + t * next[1]) - after[1],
                factor * (2.0 * next[1] + t * next[2]) - after[2],
            ]
        };
        let series = &self.series[piece];
        let [mut next, mut after] = [[0.0; 3]; 2];
        for &term in series[1..].iter().rev() {
            (next, after) = (step(2.0, term, next, after), next);
        }
        let [value, slope, curvature] = step(1.0, series[0], next, after);
        [value, slope / half, curvature / (half * half)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_their_written_polynomials_and_go_on_straight() {
        // T₃(z − 1) from 0 to 2, and 5 before.
        let function = Piecewise::new(vec![-1.0, 0.0, 2.0], vec![vec![5.0], vec![0.0, 0.0, 0.0, 1.0]]).unwrap();
        assert_eq!(function.jet(1.5), [-1.0, 0.0, 12.0]);
        assert_eq!(function.jet(0.0), [2.0, 4.5, -12.0]);
        assert_eq!([function.jet(-7.0), function.jet(3.0)], [[5.0, 0.0, 0.0], [10.0, 9.0, 0.0]]);
        assert!(function.jet(f64::NAN)[0].is_nan());
    }
}
