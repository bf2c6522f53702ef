//! Times one job through the Rust interface, for `bench/features.py`. The job is a JSON argument.

use std::error::Error;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use oneuron::data::Role;
use oneuron::{Activation, AnalysisOptions, Errors, Options, Runner, SimulationOptions, Spec, SweepOptions};
use oneuron_io::{Dataset, Selection, Table};
use oneuron_report::Format;
use serde::Deserialize;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Job {
    Fit(Fitting),
    ReadAndFit(Fitting),
    Sparse(Fitting),
    Infer(Fitting),
    Predict(Fitting, usize),
    Report(Fitting),
    Analyze(Activation, AnalysisOptions),
    Simulate(Activation, SimulationOptions),
    Sweep(Activation, SweepOptions),
}

#[derive(Deserialize)]
struct Fitting {
    data: PathBuf,
    weights: Option<String>,
    spec: Spec,
    #[serde(default)]
    options: Options,
}

impl Fitting {
    fn read(&self, runner: &Runner) -> Result<Dataset> {
        let selection =
            Selection { roles: self.weights.iter().map(|name| (Role::Weights, name.clone())).collect(), .."y".into() };
        Ok(Table::open(&self.data, &Default::default())?.dataset(&selection, runner)?)
    }

    fn fit(&self, data: &oneuron::Data, runner: &Runner) -> Result<oneuron::Fit> {
        Ok(self.spec.fit(data, &self.options, runner)?)
    }
}

/// The least time of at least three runs, or of as many as fit in a fifth of a second.
fn seconds<T>(mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || began.elapsed().as_secs_f64() < 0.2 {
        let start = Instant::now();
        black_box(work()?);
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(times.into_iter().fold(f64::INFINITY, f64::min))
}

/// The arrays are those that SciPy keeps, with the shape and the targets.
fn sparse(job: &Fitting, runner: &Runner) -> Result<f64> {
    use ndarray::Array1;
    let mut file = ndarray_npy::NpzReader::new(std::fs::File::open(&job.data)?)?;
    let (values, y): (Array1<f64>, Array1<f64>) = (file.by_name("data")?, file.by_name("y")?);
    let (starts, shape): (Array1<i64>, Array1<i64>) = (file.by_name("indptr")?, file.by_name("shape")?);
    let indices: Array1<i32> = file.by_name("indices")?;
    let (values, y, starts, indices) = (values.to_vec(), y.to_vec(), starts.to_vec(), indices.to_vec());
    let x = oneuron::Matrix::sparse((&values).into(), &starts, &indices, shape[1] as usize).ok_or("X is not CSR")?;
    seconds(|| job.fit(&oneuron::Data::new(x, &y)?, runner))
}

fn with_fit(
    job: &Fitting,
    runner: &Runner,
    time: impl FnOnce(oneuron::Fit, oneuron::Data) -> Result<f64>,
) -> Result<f64> {
    let dataset = job.read(runner)?;
    time(job.fit(&dataset.data()?, runner)?, dataset.data()?)
}

fn main() -> Result<()> {
    let (job, runner) = (std::env::args().nth(1).ok_or("give the job as JSON")?, &Runner::default());
    let least = match serde_json::from_str(&job)? {
        Job::Fit(job) => with_fit(&job, runner, |_, data| seconds(|| job.fit(&data, runner))),
        Job::ReadAndFit(job) => seconds(|| job.fit(&job.read(runner)?.data()?, runner)),
        Job::Sparse(job) => sparse(&job, runner),
        Job::Infer(job) => with_fit(&job, runner, |mut fit, data| {
            seconds(|| Ok(oneuron::infer(&mut fit, &data, Errors::Classical, 0.95, runner)?))
        }),
        Job::Predict(job, rows) => with_fit(&job, runner, |fit, data| {
            seconds(|| Ok(fit.model.predict(data.inputs().block(0..rows), runner)?))
        }),
        Job::Report(job) => with_fit(&job, runner, |fit, data| {
            let format = Format::of(Path::new("report.html"))?;
            seconds(|| Ok(oneuron_report::fit_report(&fit, &data, "y", runner)?.render(format)?))
        }),
        Job::Analyze(activation, options) => seconds(|| Ok(oneuron::analyze(&activation, &options, runner)?)),
        Job::Simulate(activation, options) => seconds(|| Ok(oneuron::simulate(&activation, &options, runner)?)),
        Job::Sweep(activation, options) => {
            seconds(|| Ok(oneuron::sweep(std::slice::from_ref(&activation), &options, runner)?))
        }
    }?;
    println!("{least}");
    Ok(())
}
