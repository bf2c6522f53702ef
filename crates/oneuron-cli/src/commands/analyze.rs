//! `oneuron analyze`.

use oneuron::theory::{InputBounds, Range, vary};
use oneuron::{AnalysisOptions, Error, Runner, analyze};
use oneuron_report::{analysis_report, comparison_report, variation_report};

use crate::Outcome;
use crate::arguments::{activation, activations};
use crate::failure::Result;
use crate::output::print;
use crate::pictures::Showing;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Arguments {
    /// A name such as silu, a formula in z, or a model.json with a learned link; several are compared. Write "(-z)" for a formula that begins with a minus
    #[arg(required = true, value_name = "ACTIVATION")]
    activations: Vec<String>,
    /// The dimension, for the chances and times of random starts
    #[arg(short, long, default_value_t = AnalysisOptions::default().dim)]
    dim: usize,
    /// The last Hermite coefficient to give
    #[arg(long, default_value_t = AnalysisOptions::default().order)]
    order: usize,
    /// The length of the teacher's weights
    #[arg(long, default_value_t = 1.0)]
    teacher_norm: f64,
    /// The teacher's activation, if it is not the student's
    #[arg(long, value_name = "ACTIVATION", allow_hyphen_values = true)]
    teacher: Option<String>,
    /// The standard deviation of the noise on each target
    #[arg(long, default_value_t)]
    noise: f64,
    /// Find where each verdict changes, as a name in the formula runs between two values
    #[arg(long, value_name = "NAME=LOW:HIGH")]
    vary: Option<Range>,
    /// The overlap whose time of arrival, and whose rows, are given
    #[arg(long = "target-overlap", alias = "overlap", default_value_t = AnalysisOptions::default().overlap)]
    overlap: f64,
    /// The δ of q(δ)
    #[arg(long, default_value_t = AnalysisOptions::default().delta)]
    delta: f64,
    /// The standard deviation of each weight in a small start [default: 1/(√2·dim)]
    #[arg(long)]
    eta: Option<f64>,
    /// For inputs that are not Gaussian: the radius of a disc in every plane...
    #[arg(long = "input-radius", alias = "alpha", requires_all = ["beta", "tau"])]
    alpha: Option<f64>,
    /// ...the least density on that disc...
    #[arg(long = "input-density", alias = "beta", requires = "alpha")]
    beta: Option<f64>,
    /// ...and the largest second moment in any direction
    #[arg(long = "input-moment", alias = "tau", requires = "alpha")]
    tau: Option<f64>,
    #[command(flatten)]
    showing: Showing,
}

impl Arguments {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        let Self { dim, order, teacher_norm, overlap, delta, eta, noise, .. } = self;
        let inputs =
            self.alpha.zip(self.beta).zip(self.tau).map(|((alpha, beta), tau)| InputBounds { alpha, beta, tau });
        let teacher = self.teacher.as_deref().map(activation).transpose()?;
        let options = AnalysisOptions { dim, order, teacher_norm, overlap, delta, eta, inputs, noise, teacher };
        if let Some(range) = &self.vary {
            let [formula] = &self.activations[..] else {
                return Err(Error::Invalid("--vary takes one formula".into()).into());
            };
            let variation = vary(formula, range, &options, runner)?;
            let document = variation_report(&variation);
            self.showing.pictures.save(&document)?;
            print(&variation, &document, self.showing.json)?;
            return Ok(Outcome::Done);
        }
        let analyses = activations(&self.activations)?.into_iter().map(|it| analyze(&it, &options, runner));
        let (document, json) = match &analyses.collect::<oneuron::Result<Vec<_>>>()?[..] {
            [one] => (analysis_report(one), serde_json::json!(one)),
            several => (comparison_report(several), serde_json::json!({ "analyses": several })),
        };
        self.showing.pictures.save(&document)?;
        print(&json, &document, self.showing.json)?;
        Ok(Outcome::Done)
    }
}
