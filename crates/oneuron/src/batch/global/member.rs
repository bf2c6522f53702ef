//! The fits that take part in a global fit, each with its own rows and coordinates.

use std::ops::Range;

use oneuron_kernels::Criterion;

use crate::batch::{Fits, Job};
use crate::data::{Data, Sample};
use crate::diagnostics::Finding;
use crate::error::ensure;
use crate::evaluator::dense::{Parameterization, Standardization};
use crate::formula::curves::Kind;
use crate::model::Likelihood;
use crate::model::form::Form;
use crate::{Error, Result, Runner};

/// The form of every member. The shared parameters count as constrained, so that no symmetry rewrites them.
pub(super) struct SharedForm {
    pub form: Form,
    /// Their indices.
    pub parameters: Vec<usize>,
}

pub(super) struct Member<'a> {
    /// Its index in the batch.
    pub fit: usize,
    /// Its rows of positive weight, with their logarithms taken, and the number of all its rows.
    pub rows: Sample<'a>,
    pub row_count: usize,
    pub parameterization: Parameterization,
    pub criterion: Criterion,
    /// Its coordinate for each shared parameter.
    pub shared: Vec<usize>,
    /// The indices of all its coordinates in the joint point.
    pub range: Range<usize>,
}

impl Member<'_> {
    /// Whether it has more parameters of its own than an offset.
    pub fn has_own_curve(&self) -> bool {
        let Parameterization { form, coordinates, .. } = &self.parameterization;
        let mut parameters = coordinates.all.iter().map(|coordinate| &form.parameters[coordinate.parameter]);
        parameters.any(|parameter| !parameter.is_shared && parameter.kind != Kind::Offset(0.0))
    }
}

impl SharedForm {
    pub fn new(job: &Job) -> Result<Self> {
        let Some(mut form) = job.form.clone().filter(|_| !job.resolved.is_penalised()) else {
            return Err(Error::Invalid(
                "parameters cannot be shared under a penalty, a learned link, a comparison or `auto`".into(),
            ));
        };
        let mut parameters = Vec::new();
        for name in &job.batch_options.shared {
            parameters
                .extend(form.find_parameter_indices(name)?.into_iter().map(|p| form.parameters[p].representative));
        }
        parameters.retain(|&p| !form.parameters[p].is_fixed());
        parameters.sort_unstable();
        parameters.dedup();
        for &p in &parameters {
            form.parameters[p].is_constrained = true;
            form.parameters[p].is_shared = true;
        }
        Ok(Self { form, parameters })
    }

    /// A member for each of the `fits` that has a model. A constant target, such as a dead well, is no member: it would
    /// pass for rows with no noise.
    ///
    /// All members have the first one's coordinates for the shared parameters.
    pub fn list_members<'a>(&self, job: &'a Job, fits: &Fits, runner: &Runner) -> Result<Vec<Member<'a>>> {
        let is_member = |&fit: &usize| fits.status[fit].is_fitted() && fits.findings(fit) != [Finding::ConstantTarget];
        let indices: Vec<usize> = (0..fits.status.len()).filter(is_member).collect();
        ensure!(
            !indices.is_empty(),
            "no fit can inform the shared parameters: {}",
            fits.notes.values().next().map_or("", |note| note)
        );
        let task_runner = runner.within_task();
        let mut members = runner.unreported().map(indices.into_iter(), |fit| {
            job.batch.with_data(fit, |data| self.build_member(job, fit, data, &task_runner))
        })?;
        let reference = members[0].parameterization.coordinates.clone();
        let mut start = 0;
        for member in &mut members {
            let coordinates = &mut member.parameterization.coordinates;
            for &k in &member.shared {
                coordinates.all[k] = reference.all[k];
                coordinates.bounds[k] = reference.bounds[k];
            }
            member.range = start..start + coordinates.all.len();
            start = member.range.end;
        }
        Ok(members)
    }

    fn build_member<'a>(&self, job: &'a Job, fit: usize, data: &Data, runner: &Runner) -> Result<Member<'a>> {
        let transformed = data.with_logs(&job.template.logs, runner)?;
        let source = transformed.source();
        let compacted = source.compact_rows(runner)?;
        let rows = compacted.as_ref().map_or(source, Sample::source).copy_rows(&job.template.features, runner)?;
        let standardization = Standardization::new(&self.form.layout, &rows.source(), runner)?;
        let parameterization = Parameterization::new(self.form.clone(), standardization);
        Ok(Member {
            fit,
            row_count: data.rows(),
            criterion: Likelihood::new(&job.resolved, &rows.source(), runner)?.criterion,
            shared: self
                .parameters
                .iter()
                .filter_map(|&p| parameterization.coordinates.index_by_parameter[p])
                .collect(),
            rows,
            parameterization,
            range: 0..0,
        })
    }
}
