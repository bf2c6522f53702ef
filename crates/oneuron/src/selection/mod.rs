//! The entry points of a single fit, and the choices that are loops around fits: the strength of a penalty, the number
//! of neurons, and the best of several activations.

mod comparison;
mod folds;
mod linear;
mod neurons;
mod path;
mod proximal;

pub use crate::fit::{PathPoint, Ranking};
pub use comparison::fit_best;
pub(crate) use comparison::list_candidates;

use crate::model::{Alpha, Neurons, find_columns};
use crate::problem::Problem;
use crate::{Activation, Data, Fit, Options, Result, Runner, Spec};

/// Finds the neuron with this activation that has the least squared error on `data`. [`Spec::fit`] has more choices.
///
/// ```
/// use oneuron::{Data, Options, Runner, Status, fit};
///
/// let x: Vec<f64> = (0..40).map(|i| 0.1 * f64::from(i)).collect();
/// let y: Vec<f64> = x.iter().map(|x| 3.0 * (x - 2.0).tanh()).collect();
/// let fitted = fit(&Data::from_xy(&x, &y)?, &"tanh".parse()?, &Options::default(), &Runner::default())?;
/// assert_eq!(fitted.status, Status::Exact);
/// assert!((fitted.model.scale - 3.0).abs() < 1e-9);
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn fit(data: &Data, activation: &Activation, options: &Options, runner: &Runner) -> Result<Fit> {
    Spec::new(activation.clone()).fit(data, options, runner)
}

impl Spec {
    /// Finds the model of this kind that has the least loss on `data`.
    pub fn fit(&self, data: &Data, options: &Options, runner: &Runner) -> Result<Fit> {
        let logs = find_columns(&self.log, &data.source().column_names())?;
        let request = Request { data: &data.with_logs(&logs, runner)?, logs: &logs, options, runner };
        request.fit(self)
    }

    /// Fits a curve of one input with the default options, and adds its classical errors and 95% intervals where the
    /// fit can have some.
    ///
    /// ```
    /// # let dose = [0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0];
    /// # let response = [99.0, 96.0, 86.0, 67.0, 41.0, 16.0, 7.0];
    /// let spec: oneuron::Spec = "hill".parse()?;
    /// let fit = spec.fit_xy(&dose, &response)?;
    /// let ec50 = fit.parameter("ec50").unwrap();
    /// # assert!(ec50.low.unwrap() < 2.0 && 2.0 < ec50.high.unwrap());
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn fit_xy(&self, x: &[f64], y: &[f64]) -> Result<Fit> {
        let (data, runner) = (Data::from_xy(x, y)?, Runner::default());
        let mut fit = self.fit(&data, &Options::default(), &runner)?;
        match crate::fit::infer(&mut fit, &data, Default::default(), 0.95, &runner) {
            Ok(()) | Err(crate::Error::NoErrors(_)) => Ok(fit),
            Err(error) => Err(error),
        }
    }
}

/// Rows whose logarithms have been taken, and how to fit them.
#[derive(Clone, Copy)]
struct Request<'a> {
    data: &'a Data<'a>,
    logs: &'a [usize],
    options: &'a Options,
    runner: &'a Runner<'a>,
}

impl<'a> Request<'a> {
    fn fit(&self, spec: &Spec) -> Result<Fit> {
        if spec.neurons == Neurons::Auto {
            return neurons::select_neuron_count(spec, self);
        }
        let spec = spec.resolve(self.data.roles())?;
        Ok(Fit { rows: self.data.rows(), ..self.build_problem(&spec)?.with_compacted_rows(fit_problem)? })
    }

    /// The problem of a resolved `spec`.
    fn build_problem<'b>(&self, spec: &'b Spec) -> Result<Problem<'b>>
    where
        'a: 'b,
    {
        Ok(Problem { logs: self.logs, ..Problem::new(spec, self.data.source(), self.options, self.runner)? })
    }
}

fn fit_problem(problem: &Problem) -> Result<Fit> {
    if problem.spec.alpha != Alpha::Cv {
        return crate::fit::run(problem, crate::fit::solve);
    }
    let mut path = Vec::new();
    let fit = crate::fit::run(problem, |problem| path::select_alpha(problem, &mut path))?;
    Ok(Fit { path, ..fit })
}
