//! New rows, each with the group of a batch that it belongs to.

use std::collections::HashMap;

use indexmap::IndexSet;
use oneuron::batch::Models;
use oneuron::model::Category;
use oneuron::{Matrix, Model, Order, Result};

pub(crate) struct GroupReader {
    /// A model that reads their inputs, and then the labels of the groups as further indicators.
    pub model: Model,
    /// The number of those inputs.
    column_count: usize,
    /// The group that has each set of those indicators.
    groups: HashMap<Vec<usize>, usize>,
}

impl GroupReader {
    /// The `model` names the columns to read beside the labels.
    pub fn new(models: &Models, mut model: Model) -> Self {
        let column_count = model.features.len();
        let mut indicators = vec![Vec::new(); models.labels.groups.len()];
        for (j, column) in models.labels.by.iter().enumerate() {
            let mut levels = IndexSet::new();
            for (labels, indicators) in models.labels.groups.iter().zip(&mut indicators) {
                let (level, _) = levels.insert_full(labels[j].clone());
                indicators.extend(level.checked_sub(1).map(|place| model.features.len() + place));
            }
            let category = Category { column: column.clone(), levels: levels.into_iter().collect() };
            model.features.extend(category.indicators());
            model.categories.push(category);
        }
        Self { model, column_count, groups: indicators.into_iter().zip(0..).collect() }
    }

    /// For each row, the result of `work` for each target. It takes the inputs and the group of each row.
    pub fn map<T: Copy>(
        &self,
        x: Matrix,
        work: impl FnOnce(Matrix, Option<&[usize]>) -> Result<Vec<T>>,
    ) -> Result<Vec<Vec<T>>> {
        let columns = self.column_count;
        let mut inputs = vec![0.0; x.rows() * columns];
        let mut groups = Vec::new();
        for (row, inputs) in inputs.chunks_mut(columns).enumerate() {
            let (own, of_group): (Vec<_>, Vec<_>) = x.entries(row).into_iter().partition(|entry| entry.0 < columns);
            own.into_iter().for_each(|(j, value)| inputs[j] = value);
            let indicators: Vec<usize> =
                of_group.into_iter().filter(|entry| entry.1 != 0.0).map(|entry| entry.0).collect();
            groups.push(self.groups.get(&indicators).copied().unwrap_or(usize::MAX));
        }
        let inputs = Matrix::new(&inputs, x.rows(), columns, Order::RowMajor).expect("each row has every feature");
        let all = work(inputs, (!self.groups.is_empty()).then_some(&groups[..]))?;
        Ok((0..x.rows()).map(|row| all[row..].iter().step_by(x.rows()).copied().collect()).collect())
    }
}
