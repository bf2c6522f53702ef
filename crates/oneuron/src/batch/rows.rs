//! The rows of many fits.

use std::ops::Range;

use oneuron_kernels::Matrix;
use serde::{Deserialize, Serialize};

use crate::data::{Inputs, Role, Targets, default_name};
use crate::error::ensure;
use crate::{Data, Result};

/// Inputs with a column for each target, and optionally a group for each row. There is a fit for each group and target,
/// and the fits of one group are consecutive. A row with a NaN is excluded from the fits that would use that value.
#[derive(Clone)]
pub struct Batch<'a> {
    x: Inputs<'a>,
    y: Inputs<'a>,
    /// Each has one column, or one for each target.
    roles: Vec<(Role, Inputs<'a>)>,
    groups: Option<Groups>,
    /// Whether each row has all its inputs, unless all have.
    has_inputs: Option<Vec<bool>>,
    names: Option<&'a [String]>,
    pub(super) labels: Labels,
}

/// The labels of the fits of a batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Labels {
    /// The grouping columns.
    pub by: Vec<String>,
    /// For each group, its label in each of those.
    pub groups: Vec<Vec<String>>,
    /// The name of each target, or none if they are just numbered.
    pub targets: Vec<String>,
}

#[derive(Clone)]
struct Groups {
    /// The rows, group after group.
    rows: Vec<usize>,
    /// The start index of each group in `rows`, and then the length of `rows`.
    starts: Vec<usize>,
}

impl<'a> Batch<'a> {
    /// A fit for each column of `y`. Each may be a view of an `ndarray`.
    pub fn new(x: impl Into<Inputs<'a>>, y: impl Into<Inputs<'a>>) -> Result<Self> {
        let [x, y]: [Inputs; 2] = [x.into(), y.into()];
        let [inputs, targets] = [x.matrix(), y.matrix()];
        ensure!(inputs.rows() == targets.rows(), "X has {} rows, but y has {}", inputs.rows(), targets.rows());
        ensure!(inputs.rows() > 0, "the data have no rows");
        ensure!(inputs.columns() > 0, "the data have no column to predict from");
        ensure!(targets.columns() > 0 && !targets.is_sparse(), "y must be dense, with a column for each target");
        let has_inputs = |row: usize| inputs.first_not_finite(row).is_none_or(|(_, value)| !value.is_nan());
        let has_inputs = Some(Vec::from_iter((0..inputs.rows()).map(has_inputs))).filter(|it| it.contains(&false));
        Ok(Self { x, y, roles: Vec::new(), groups: None, has_inputs, names: None, labels: Labels::default() })
    }

    /// Names the columns of the inputs.
    pub fn with_names(self, names: &'a [String]) -> Result<Self> {
        ensure!(names.len() == self.x().columns(), "X has {} columns, but {} names", self.x().columns(), names.len());
        Ok(Self { names: Some(names), ..self })
    }

    /// Names the targets.
    pub fn with_targets(mut self, names: Vec<String>) -> Result<Self> {
        ensure!(names.len() == self.target_count(), "y has {} columns, but {} names", self.target_count(), names.len());
        self.labels.targets = names;
        Ok(self)
    }

    /// Assigns each row to the group with its index in `row_groups`. Each of `groups` has a label for each column in
    /// `by`. A row whose group index is out of range is excluded.
    pub fn with_groups(mut self, row_groups: &[usize], by: Vec<String>, groups: Vec<Vec<String>>) -> Result<Self> {
        ensure!(
            row_groups.len() == self.x().rows(),
            "X has {} rows, but {} have a group",
            self.x().rows(),
            row_groups.len()
        );
        ensure!(!groups.is_empty(), "no row belongs to a group");
        ensure!(groups.iter().all(|labels| labels.len() == by.len()), "each group needs a label in each column");
        let members = || row_groups.iter().enumerate().filter(|(_, group)| **group < groups.len());
        let mut starts = vec![0; groups.len() + 1];
        members().for_each(|(_, &group)| starts[group + 1] += 1);
        (0..groups.len()).for_each(|group| starts[group + 1] += starts[group]);
        let mut rows = vec![0; starts[groups.len()]];
        let mut next = starts.clone();
        for (row, &group) in members() {
            rows[next[group]] = row;
            next[group] += 1;
        }
        self.groups = Some(Groups { rows, starts });
        self.labels = Labels { by, groups, ..self.labels };
        Ok(self)
    }

    /// Sets the `values` of `role`: one column for all the targets, or one for each.
    pub fn with(mut self, role: Role, values: impl Into<Inputs<'a>>) -> Result<Self> {
        let values: Inputs = values.into();
        let [rows, columns] = [values.matrix().rows(), values.matrix().columns()];
        let has_valid_shape = rows == self.x().rows() && (columns == 1 || columns == self.target_count());
        ensure!(has_valid_shape, "`{role}` must have a value for each row, or for each entry of y");
        role.check_compatibility(&self.list_roles())?;
        self.roles.push((role, values));
        self.roles.sort_by_key(|(role, _)| *role);
        Ok(self)
    }

    /// The number of fits.
    #[expect(clippy::len_without_is_empty, reason = "there is always a fit")]
    pub fn len(&self) -> usize {
        self.groups.as_ref().map_or(1, |groups| groups.starts.len() - 1) * self.target_count()
    }

    /// Calls `callback` with the data of the fit with index `fit`.
    pub fn with_data<T>(&self, fit: usize, callback: impl FnOnce(&Data) -> Result<T>) -> Result<T> {
        ensure!(fit < self.len(), "the batch has only {} fits", self.len());
        let rows: Vec<usize> = self.iter_complete_rows(fit).collect();
        let x = if rows.len() == self.x().rows() { self.x().into() } else { Inputs::from_rows(self.x(), &rows) };
        let y = Targets::owned(rows.iter().copied().map(self.get_target_accessor(fit)).collect());
        let values = |role: usize| Vec::from_iter(rows.iter().map(|&row| self.get_role_value(role, fit, row)));
        let roles = Vec::from_iter(self.list_roles().into_iter().zip((0..).map(values)));
        let mut data = Data::new(x, y)?.with_rounding(self.rounding());
        for (role, values) in &roles {
            data = data.with(*role, values)?;
        }
        callback(&match self.names {
            Some(names) => data.with_names(names)?,
            None => data,
        })
    }

    pub(super) fn x(&self) -> Matrix<'_> {
        self.x.matrix()
    }

    pub(super) fn y(&self) -> Matrix<'_> {
        self.y.matrix()
    }

    pub(super) fn rounding(&self) -> [f64; 2] {
        [self.x().epsilon(), self.y().epsilon()]
    }

    pub(super) fn target_count(&self) -> usize {
        self.y().columns()
    }

    pub(super) fn list_names(&self) -> Vec<String> {
        self.names.map_or_else(|| (0..self.x().columns()).map(default_name).collect(), Vec::from)
    }

    pub(super) fn list_roles(&self) -> Vec<Role> {
        self.roles.iter().map(|(role, _)| *role).collect()
    }

    /// The first role. If it is one of precision, there is no other.
    pub(super) fn precision_role(&self) -> Option<Role> {
        self.roles.first().map(|(role, _)| *role)
    }

    /// Whether all fits have the same rows and role values, apart from missing targets.
    pub(super) fn shares_rows(&self) -> bool {
        let is_shared = |(_, values): &(Role, Inputs)| values.matrix().columns() == 1;
        self.groups.is_none() && self.has_inputs.is_none() && self.roles.iter().all(is_shared)
    }

    /// The rows of a fit's group.
    pub(super) fn iter_group_rows(&self, fit: usize) -> impl Iterator<Item = usize> {
        let group = fit / self.target_count();
        let indices = self.groups.as_ref().map_or(0..self.x().rows(), |it| it.starts[group]..it.starts[group + 1]);
        indices.map(|index| self.groups.as_ref().map_or(index, |groups| groups.rows[index]))
    }

    /// The rows of a fit's group that have no missing value.
    pub(super) fn iter_complete_rows(&self, fit: usize) -> impl Iterator<Item = usize> {
        let targets = self.get_target_accessor(fit);
        self.iter_group_rows(fit).filter(move |&row| {
            let has_roles = (0..self.roles.len()).all(|role| !self.get_role_value(role, fit, row).is_nan());
            has_roles && self.has_inputs.as_ref().is_none_or(|has| has[row]) && !targets(row).is_nan()
        })
    }

    /// The target of a fit in each row.
    pub(super) fn get_target_accessor(&self, fit: usize) -> impl Fn(usize) -> f64 {
        let y = self.y();
        let column = fit % y.columns();
        move |row| y.get(row, column)
    }

    pub(super) fn get_role_value(&self, role: usize, fit: usize, row: usize) -> f64 {
        let values = self.roles[role].1.matrix();
        values.get(row, fit % values.columns())
    }

    /// Copies the targets of some fits, which must share their rows, into columns that lie `stride` apart.
    pub(super) fn copy_targets(&self, fits: Range<usize>, output: &mut [f64], stride: usize) {
        self.y().some_columns(fits).expect("the targets are dense").copy_columns(output, stride);
    }
}

impl Labels {
    /// The names of the label columns, in a batch of `target_count` targets.
    pub(super) fn build_header(&self, target_count: usize) -> Vec<String> {
        let target = (target_count > 1 || self.by.is_empty()).then(|| "target".into());
        self.by.iter().cloned().chain(target).collect()
    }

    /// The values of the label columns for `fit`.
    pub(super) fn list_fit_labels(&self, fit: usize, target_count: usize) -> Vec<String> {
        let name = || self.targets.get(fit % target_count).cloned().unwrap_or_else(|| (fit % target_count).to_string());
        let target = (target_count > 1 || self.by.is_empty()).then(name);
        self.groups.get(fit / target_count).into_iter().flatten().cloned().chain(target).collect()
    }
}
