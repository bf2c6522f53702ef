//! The models of many fits, as a model file holds them.

use serde::{Deserialize, Serialize};

use super::sparse::Sparse;
use super::{Job, Labels};
use crate::data::zeros;
use crate::error::ensure;
use crate::model::form::Form;
use crate::model::{Assessment, Guard, Loss, Uncertainty};
use crate::{Activation, Model, Result, Spec, Status};

/// A model for each fit of a batch that has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Models {
    /// The shared fields, such as the features. It has no weights, and cannot predict.
    #[serde(with = "template")]
    pub template: Model,
    /// The labels of the fits.
    #[serde(flatten)]
    pub labels: Labels,
    /// The number of targets.
    pub(super) width: usize,
    /// If they have one form: for each, its natural parameters and then the floor of its guard. NaN stands for none.
    #[serde(with = "numbers")]
    pub(super) numbers: Vec<f64>,
    /// The two ends of each such model's index range. Files of version 2 have none.
    #[serde(default, with = "numbers")]
    pub(super) index_ranges: Vec<f64>,
    /// The models that have their own forms.
    pub(super) others: Sparse<Model>,
    /// That of each fit whose status is not `Converged`. Files of version 2 have no statuses.
    #[serde(default)]
    pub(super) assessments: Option<Sparse<Assessment>>,
    #[serde(default, skip_serializing_if = "Sparse::is_empty")]
    pub(super) uncertainties: Sparse<Uncertainty>,
}

impl Models {
    pub(super) fn allocate(job: &Job) -> Result<Self> {
        let [number_count, end_count] = job.form.as_ref().map_or([0; 2], |form| [form.layout.parameter_count() + 1, 2]);
        Ok(Self {
            template: job.template.clone(),
            labels: job.batch.labels.clone(),
            width: job.batch.target_count(),
            numbers: zeros(job.batch.len().saturating_mul(number_count))?,
            index_ranges: zeros(job.batch.len().saturating_mul(end_count))?,
            others: Sparse::default(),
            assessments: Some(Sparse::default()),
            uncertainties: Sparse::default(),
        })
    }

    /// Adds the models of further groups or, if there are no groups, of further targets.
    pub(super) fn append(&mut self, later: Self) {
        let first = self.len();
        self.numbers.extend(later.numbers);
        self.index_ranges.extend(later.index_ranges);
        self.others.append(first, later.others);
        self.assessments.get_or_insert_default().append(first, later.assessments.unwrap_or_default());
        self.uncertainties.append(first, later.uncertainties);
        if self.labels.groups.is_empty() {
            self.width += later.width;
            self.labels.targets.extend(later.labels.targets);
        }
        self.labels.groups.extend(later.labels.groups);
    }

    /// The number of fits.
    #[expect(clippy::len_without_is_empty, reason = "there is always a fit")]
    pub fn len(&self) -> usize {
        self.labels.groups.len().max(1).saturating_mul(self.width)
    }

    /// The number of targets.
    pub fn targets(&self) -> usize {
        self.width
    }

    /// The names of the label columns: the grouping columns, and `target` unless groups have a single target.
    pub fn header(&self) -> Vec<String> {
        self.labels.build_header(self.width)
    }

    /// The values of the label columns for `fit`.
    pub fn label(&self, fit: usize) -> Vec<String> {
        self.labels.list_fit_labels(fit, self.width)
    }

    /// Returns an error if the fields are inconsistent.
    pub fn check(&self) -> Result<()> {
        let Labels { by, groups, targets } = &self.labels;
        let are_labelled = groups.iter().all(|labels| labels.len() == by.len()) && by.is_empty() == groups.is_empty();
        ensure!(
            are_labelled && self.width > 0 && [0, self.width].contains(&targets.len()),
            "the labels do not match `by` and `width` ({})",
            self.width
        );

        self.template.check_columns()?;
        let size = self.build_form()?.map_or(0, |form| form.layout.parameter_count() + 1);
        let is_listed = size > 0 || self.width == targets.len() || self.width <= MAX_UNLISTED_TARGETS;
        ensure!(
            is_listed && self.len().checked_mul(size) == Some(self.numbers.len()),
            "the numbers do not match the fits: `numbers` has {} values, expected {} × {size}",
            self.numbers.len(),
            self.len()
        );
        let has_index_ranges = self.index_ranges.is_empty() || size > 0 && self.index_ranges.len() == 2 * self.len();
        ensure!(
            has_index_ranges,
            "the index ranges do not match the fits: `index_ranges` has {} values for {} fits",
            self.index_ranges.len(),
            self.len()
        );
        let has_valid_assessments = self.assessments.as_ref().is_none_or(|it| it.is_valid(self.len()));
        let has_valid_indices = self.others.is_valid(self.len()) && self.uncertainties.is_valid(self.len());
        ensure!(
            has_valid_indices && has_valid_assessments,
            "the indices of the fits do not increase, or are too large"
        );
        let own_models = self.others.entries().iter().map(|entry| entry.0);
        let mut models =
            self.get(own_models.chain(self.uncertainties.entries().iter().map(|entry| entry.0)))?.flatten();
        models.try_for_each(|model| {
            ensure!(
                model.features.len() == self.template.features.len(),
                "a model has other features than the template"
            );
            model.check()
        })
    }

    /// The model of each of some `fits`, or `None` for one that has none.
    pub fn get(&self, fits: impl IntoIterator<Item = usize>) -> Result<impl Iterator<Item = Option<Model>>> {
        let form = self.build_form()?;
        Ok(fits.into_iter().map(move |fit| self.get_model(form.as_ref(), fit)))
    }

    /// Returns the maximum term count and, for each fit, each term's weights, intercept and scale, and then the offset.
    /// Fits with fewer terms are padded with NaN.
    pub fn neurons(&self) -> Result<(usize, Vec<f64>)> {
        let form = self.build_form()?;
        let max_term_count = self.others.entries().iter().map(|(_, model)| 1 + model.further.len()).max();
        let terms = form.as_ref().map_or(max_term_count.unwrap_or(1), |form| form.layout.neurons().len());
        let columns = self.template.features.len();
        let size = terms * (columns + 2) + 1;
        let mut values = vec![f64::NAN; self.len() * size];
        if let Some(form) = &form {
            let fitted = values.chunks_mut(size).zip(self.numbers.chunks(form.layout.parameter_count() + 1));
            for (row, natural) in fitted.filter(|(_, natural)| !natural[0].is_nan()) {
                row.fill(0.0);
                for (term, part) in form.layout.neurons().iter().zip(row.chunks_mut(columns + 2)) {
                    term.axes
                        .iter()
                        .zip(term.weights())
                        .for_each(|(&axis, k)| part[form.layout.column(axis)] = natural[k]);
                    part[columns..].copy_from_slice(&natural[term.intercept()..=term.scale()]);
                }
                row[size - 1] = natural[form.layout.offset_index()];
            }
        }
        for (row, model) in self.others.entries().iter().map(|(fit, it)| (fit * size, it)) {
            let parts = model.terms().into_iter().flat_map(|it| it.coef.into_iter().chain([it.intercept, it.scale]));
            values[row..row + size].iter_mut().zip(parts).for_each(|(entry, value)| *entry = value);
            values[row + size - 1] = model.offset;
        }
        Ok((terms, values))
    }

    pub(super) fn get_spec(&self) -> Spec {
        Spec { activation: self.template.activation.clone(), ..self.template.to_spec() }
    }

    pub(super) fn build_form(&self) -> Result<Option<Form>> {
        (!self.numbers.is_empty()).then(|| Form::new(&self.get_spec(), &self.template.features)).transpose()
    }

    pub(super) fn get_model(&self, form: Option<&Form>, fit: usize) -> Option<Model> {
        let own = match form {
            None => self.others.get(fit)?.clone(),
            Some(form) => {
                let (&floor, natural) =
                    self.numbers.chunks(form.layout.parameter_count() + 1).nth(fit)?.split_last()?;
                let index_range = self.index_ranges.as_chunks().0.get(fit).filter(|[low, high]| low <= high).copied();
                build_model(&self.template, form, natural, floor, index_range).ok().filter(|_| !natural[0].is_nan())?
            }
        };
        let Model { categories, clocks, units, positions, classes, .. } = self.template.clone();
        let converged = Assessment { status: Status::Converged, notes: Vec::new() };
        Some(Model {
            target: self.labels.targets.get(fit % self.width).cloned(),
            assessment: self.assessments.as_ref().map(|all| all.get(fit).cloned().unwrap_or(converged)),
            uncertainty: self.uncertainties.get(fit).cloned(),
            categories,
            clocks,
            units,
            positions,
            classes,
            ..own
        })
    }
}

/// The model of a `form` with these `natural` parameters, whose guard has this `floor` or 0.
pub(super) fn build_model(
    template: &Model,
    form: &Form,
    natural: &[f64],
    floor: f64,
    index_range: Option<[f64; 2]>,
) -> Result<Model> {
    let Model { features, logs, roles, settings, .. } = template.clone();
    let guard = (floor > 0.0).then_some(Guard { floor, below_one: template.settings().loss == Loss::Binomial });
    Ok(Model { features, logs, roles, settings, guard, index_range, ..form.build_model(natural)? })
}

/// The maximum number of targets in a file that stores nothing per target.
const MAX_UNLISTED_TARGETS: usize = 1 << 24;

/// JSON has no NaN, so it is encoded as null.
mod numbers {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(numbers: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(numbers.iter().map(|number| Some(number).filter(|it| it.is_finite())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
        Ok(Vec::<Option<f64>>::deserialize(deserializer)?.into_iter().map(|it| it.unwrap_or(f64::NAN)).collect())
    }
}

/// The template's activation may be a sum or a family, which a model's own cannot be.
mod template {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Activation, Model};

    #[derive(Serialize, Deserialize)]
    struct Template {
        activation: Activation,
        rest: Model,
    }

    pub fn serialize<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
        let rest = Model { activation: Activation::from_function(None), ..model.clone() };
        Template { activation: model.activation.clone(), rest }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Model, D::Error> {
        Template::deserialize(deserializer).map(|Template { activation, rest }| Model { activation, ..rest })
    }
}
