//! Products with a block of compressed sparse rows. The centre is never subtracted from an entry, which would fill it.

use crate::Moments;
use crate::lanes::Element;

/// Where the stored entries of some rows lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern<'a> {
    /// The place of each row's first entry, and last the end.
    pub starts: &'a [i64],
    /// The column of each entry, rising within a row.
    pub columns: &'a [i32],
    /// The number of columns.
    pub width: usize,
}

impl<'a> Pattern<'a> {
    /// Whether the rows lie in order within `stored` entries, and each has rising columns below the width.
    pub fn is_sound(self, stored: usize) -> bool {
        let are_inside =
            |ends: &[i64; 2]| 0 <= ends[0] && ends[0] <= ends[1] && ends[1] as usize <= stored.min(self.columns.len());
        let is_row = |ends: &[i64; 2]| {
            let columns = &self.columns[ends[0] as usize..ends[1] as usize];
            columns.is_sorted_by(|a, b| a < b) && columns.iter().all(|&j| (j as usize) < self.width)
        };
        self.starts.array_windows().all(|ends| are_inside(ends) && is_row(ends))
    }

    pub fn stored(self) -> usize {
        (self.starts[self.starts.len() - 1] - self.starts[0]) as usize
    }

    /// The columns and values of one row.
    #[inline]
    pub fn row<T: Element>(self, x: &'a [T], i: usize) -> impl Iterator<Item = (usize, f64)> {
        let span = self.starts[i] as usize..self.starts[i + 1] as usize;
        self.columns[span.clone()].iter().zip(&x[span]).map(|(&j, value)| (j as usize, value.widen()))
    }

    pub fn get<T: Element>(self, x: &[T], i: usize, j: usize) -> f64 {
        let first = self.starts[i] as usize;
        self.columns[first..self.starts[i + 1] as usize]
            .binary_search(&(j as i32))
            .map_or(0.0, |k| x[first + k].widen())
    }

    fn rows(self) -> std::ops::Range<usize> {
        0..self.starts.len() - 1
    }

    pub fn scores<T: Element>(self, x: &[T], centre: &[f64], weights: &[f64], intercept: f64, scores: &mut [f64]) {
        let shift =
            intercept - centre[..self.width].iter().zip(weights).map(|(centre, weight)| centre * weight).sum::<f64>();
        for i in self.rows() {
            scores[i] = shift + self.row(x, i).map(|(j, value)| value * weights[j]).sum::<f64>();
        }
    }

    pub fn add_gradient<T: Element>(self, x: &[T], centre: &[f64], factors: &[f64], gradient: &mut [f64]) {
        let total: f64 = factors[self.rows()].iter().sum();
        gradient.iter_mut().zip(centre).for_each(|(entry, centre)| *entry -= total * centre);
        for i in self.rows() {
            self.row(x, i).for_each(|(j, value)| gradient[j] += factors[i] * value);
        }
    }

    pub fn pack<T: Element>(
        self,
        x: &[T],
        centre: &[f64],
        units: &[f64],
        factors: &[f64],
        packed: &mut [f64],
        stride: usize,
    ) {
        for (i, row) in self.rows().zip(packed.chunks_mut(stride)) {
            row.iter_mut()
                .zip(centre)
                .zip(units)
                .for_each(|((entry, centre), unit)| *entry = -centre * unit * factors[i]);
            self.row(x, i).for_each(|(j, value)| row[j] = (value - centre[j]) * units[j] * factors[i]);
        }
    }

    pub fn gather<T: Element>(self, x: &[T], rows: &[usize], copy: &mut [f64]) {
        copy.fill(0.0);
        for (&i, row) in rows.iter().zip(copy.chunks_mut(self.width)) {
            self.row(x, i).for_each(|(j, value)| row[j] = value);
        }
    }

    pub fn add_moments<T: Element>(self, x: &[T], origin: &[f64], units: &[f64], moments: &mut Moments) {
        let mut zeros = vec![self.rows().len() as f64; self.width];
        for (j, value) in self.rows().flat_map(|i| self.row(x, i)) {
            moments.add_value(j, (value - origin[j]) * units[j], 1.0);
            zeros[j] -= 1.0;
        }
        for (j, count) in zeros.into_iter().enumerate().filter(|&(_, count)| count > 0.0) {
            moments.add_value(j, -origin[j] * units[j], count);
        }
    }
}
