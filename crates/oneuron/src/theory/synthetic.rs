//! Seeded data from a known neuron, named curve or sum.

use oneuron_kernels::{Basis, Matrix, Order};
use rand::RngExt;
use rand_distr::Exp1;
use serde::{Deserialize, Serialize};

use crate::data::{default_name, zeros};
use crate::error::ensure;
use crate::evaluator::dense::{Parameterization, Standardization};
use crate::math::random::{Rng, create_rng, sample_normal, sample_unit_vector};
use crate::math::vector::{all_finite, geomspace, linspace, norm, scale_vector};
use crate::model::form::{Form, Translation};
use crate::model::{Neurons, Parameters, Positions, Spec};
use crate::search::terms::list_family_members;
use crate::{Activation, Data, Error, Model, Result, Runner};

/// The most numbers in a generated table: 16 GB.
const MAX_VALUES: usize = 2_000_000_000;

/// A distribution of input rows. Each has mean 0 and the identity as its covariance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Inputs {
    /// Independent standard normals.
    #[default]
    Gaussian,
    /// Uniform on the sphere of radius √d.
    Sphere,
    /// Uniform on the cube of side 2√3.
    Cube,
    /// Independent, with density exp(−√2·|x|)/√2.
    Laplace,
}

impl Inputs {
    fn fill(self, row: &mut [f64], rng: &mut Rng) {
        match self {
            Self::Gaussian | Self::Sphere => row.fill_with(|| sample_normal(rng)),
            Self::Cube => row.fill_with(|| rng.random_range(-1.0..1.0) * 3_f64.sqrt()),
            Self::Laplace => row.fill_with(|| (rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1)) / 2_f64.sqrt()),
        }
        if self == Self::Sphere {
            let factor = (row.len() as f64).sqrt() / norm(row);
            row.iter_mut().for_each(|x| *x *= factor);
        }
    }
}

/// What to generate. The weights point in a random direction.
#[derive(Clone, Debug, Serialize)]
pub struct Recipe {
    /// The number of rows.
    pub rows: usize,
    /// The number of input columns.
    pub dim: usize,
    /// The distribution of a row.
    pub inputs: Inputs,
    /// The length of the weights.
    pub norm: f64,
    /// The constant inside σ.
    pub intercept: f64,
    /// The factor on σ.
    pub scale: f64,
    /// The constant outside σ.
    pub offset: f64,
    /// The standard deviation of the Gaussian noise on each target.
    pub noise: f64,
    /// The seed of the weights, the rows and the noise.
    pub seed: u64,
    /// How many times the first term is repeated.
    pub neurons: usize,
    /// The parameters that are fixed, bounded or tied.
    pub parameters: Parameters,
    /// The ends of one column, along which the rows then lie evenly: on a log scale for a curve of doses. A named curve
    /// has one by default, from 0 to 10 or from 0.01 to 100.
    pub span: Option<[f64; 2]>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            rows: 1000,
            dim: 10,
            inputs: Inputs::Gaussian,
            norm: 1.0,
            intercept: 0.0,
            scale: 1.0,
            offset: 0.0,
            noise: 0.0,
            seed: 0,
            neurons: 1,
            parameters: Parameters::new(),
            span: None,
        }
    }
}

/// Generated data, with the model that made it.
#[derive(Clone, Debug)]
pub struct Synthetic {
    /// The inputs, row after row.
    pub x: Vec<f64>,
    /// The targets.
    pub y: Vec<f64>,
    /// The true model.
    pub truth: Model,
}

impl Synthetic {
    /// The inputs as a matrix.
    pub fn matrix(&self) -> Result<Matrix<'_>> {
        Matrix::new(&self.x, self.y.len(), self.truth.coef.len(), Order::RowMajor)
            .ok_or_else(|| Error::Invalid("the inputs do not match the targets and the weights in size".into()))
    }

    /// The data, ready to fit.
    pub fn data(&self) -> Result<Data<'_>> {
        Data::new(self.matrix()?, &self.y)
    }
}

/// Draws data from a neuron, a named curve or a sum.
///
/// Among several columns, each term has its own random direction. Along one, the terms stand side by side.
pub fn generate(activation: &Activation, recipe: &Recipe, runner: &Runner) -> Result<Synthetic> {
    let &Recipe { rows, inputs, norm, intercept, scale, offset, noise, seed, neurons, .. } = recipe;
    let spec = Spec {
        neurons: Neurons::Given(neurons),
        parameters: recipe.parameters.clone(),
        ..Spec::new(activation.clone())
    };
    let spec = spec.resolve(&[])?;
    let terms = spec.activation.terms();
    let is_log = terms.iter().any(Activation::is_log);
    let usual_span = if is_log { [0.01, 100.0] } else { [0.0, 10.0] };
    let span = recipe.span.or(terms.iter().any(|term| term.curve().is_some()).then_some(usual_span));
    let dim = if span.is_some() { 1 } else { recipe.dim };
    check_size(rows, dim)?;
    ensure!(noise >= 0.0 && noise.is_finite(), "the noise must be 0 or more, not {noise}");
    if spec.learns_links() {
        return Err(Error::NotYetLearned);
    }

    runner.stage("drawing rows");
    let mut rng = create_rng(seed, 0);
    let coef = scale_vector(norm, &sample_unit_vector(&mut rng, dim));
    let source = Source { inputs, noise, is_single: false, mixing: None };
    let x = match span {
        Some(span) => along_span(span, rows, is_log)?,
        None => source.draw_inputs(rows, dim, &mut rng, runner)?,
    };
    let mut truth = Model { intercept, scale, offset, ..Model::plain(activation, coef) };
    if spec.needs_form() || !spec.parameters.is_empty() || span.is_some() {
        truth = Model { features: truth.features, ..sum_of_terms(&spec, recipe, &x, &mut rng, runner)? };
    }
    // As a table, the data have the target last.
    truth.positions = Some(Positions { width: dim + 1, inputs: (0..dim).collect() });
    source.labelled(x, truth, &mut rng, runner)
}

fn along_span([low, high]: [f64; 2], rows: usize, is_log: bool) -> Result<Vec<f64>> {
    ensure!(low < high && (high - low).is_finite(), "a span must rise, and be finite");
    ensure!(low > 0.0 || !is_log, "doses are even on a log scale, so their span must begin above 0");
    ensure!(rows > 1, "a span needs at least 2 rows");
    Ok(if is_log { geomspace(low, high, rows).collect() } else { linspace(low, high, rows).collect() })
}

/// A model that suits the inputs `x`, as near to the recipe as the settings allow.
fn sum_of_terms(spec: &Spec, recipe: &Recipe, x: &[f64], rng: &mut Rng, runner: &Runner) -> Result<Model> {
    /// Along one column, the places of the terms reach so many standard deviations to either side.
    const REACH: f64 = 1.7;
    /// A term alone is so many times narrower than that, and each rate or frequency so many times the one before.
    const NARROWER: f64 = 3.0;
    const FASTER: f64 = 3.0;
    let dim = x.len() / recipe.rows;
    let form = Form::new(spec, &Vec::from_iter((0..dim).map(default_name)))?;
    let no_targets = zeros::<f64>(recipe.rows)?;
    let data = Data::new(Matrix::new(x, recipe.rows, dim, Order::RowMajor).expect("it has that shape"), &no_targets)?;
    let frame = Standardization::new(&form.layout, &data.source(), runner)?;
    let setup = Parameterization::new(form, frame);
    let Parameterization { form, standardization: frame, coordinates, .. } = &setup;

    let curved = form.layout.terms.iter().filter(|term| !term.is_line()).count() as f64;
    let mut natural = vec![0.0; form.layout.parameter_count()];
    let mut before = 0.0;
    for term in &form.layout.terms {
        let (member, shapes) =
            list_family_members(form, term).into_iter().next().ok_or(Error::Precision("the formula"))?;
        let mut weights = scale_vector(recipe.norm, &sample_unit_vector(rng, term.axes.len()));
        let mut intercept = recipe.intercept;
        let mut scale = recipe.scale;
        if let [axis] = term.axes[..] {
            let has_place = term.translation == Translation::Own && member.period().is_none();
            let mut slope = recipe.norm * if has_place { NARROWER * curved } else { FASTER.powf(before) };
            if term.is_line() {
                slope = recipe.norm * recipe.scale / (2.0 * REACH);
            } else if has_place {
                intercept += slope * REACH * (1.0 - (2.0 * before + 1.0) / curved);
            } else if member.is_exponential() && !term.activation.is_log() {
                // A decay has the given scale where it begins.
                slope = -slope;
                intercept += slope * REACH;
            } else if member.period().is_some() {
                slope *= NARROWER;
            }
            weights = vec![slope * frame.units[axis]];
        }
        if term.is_line() {
            scale = 1.0;
        } else {
            before += 1.0;
        }
        natural[term.natural_range()].copy_from_slice(&[&weights[..], &[intercept, scale], &shapes].concat());
    }
    natural[form.layout.offset_index()] = recipe.offset;
    let allowed = setup.to_natural(&setup.to_point(&natural));
    let model = form.build_model(&form.shift_centre(allowed, -1.0, &coordinates.centres))?;
    Ok(Model { settings: Some(spec.settings()), ..model })
}

pub(crate) fn check_size(rows: usize, dim: usize) -> Result<()> {
    ensure!(rows > 0 && dim > 0, "the number of rows and the dimension must be at least 1");
    ensure!(rows.saturating_mul(dim) <= MAX_VALUES, "rows × dimension may be at most {MAX_VALUES}");
    Ok(())
}

/// Where rows and their noise come from.
pub(crate) struct Source<'a> {
    pub inputs: Inputs,
    pub noise: f64,
    /// Whether the inputs are rounded to single precision before they are labelled.
    pub is_single: bool,
    /// What gives the rows their covariance, if that is not the identity.
    pub mixing: Option<&'a Basis>,
}

impl Source<'_> {
    pub fn draw(&self, truth: Model, rows: usize, rng: &mut Rng, runner: &Runner) -> Result<Synthetic> {
        self.labelled(self.draw_inputs(rows, truth.coef.len(), rng, runner)?, truth, rng, runner)
    }

    fn draw_inputs(&self, rows: usize, dim: usize, rng: &mut Rng, runner: &Runner) -> Result<Vec<f64>> {
        let seed = rng.random();
        let mut x = zeros(rows * dim)?;
        runner.map(x.chunks_mut(dim * (65_536 / dim).max(1)).enumerate(), |(chunk, x)| {
            let mut rng = create_rng(seed, chunk as u64);
            x.chunks_mut(dim).for_each(|row| self.inputs.fill(row, &mut rng));
            if let Some(root) = self.mixing {
                x.chunks_mut(dim).for_each(|row| row.copy_from_slice(&root.combine(row)[..dim]));
            }
            if self.is_single {
                x.iter_mut().for_each(|x| *x = f64::from(*x as f32));
            }
            Ok::<_, Error>(())
        })?;
        Ok(x)
    }

    fn labelled(&self, x: Vec<f64>, truth: Model, rng: &mut Rng, runner: &Runner) -> Result<Synthetic> {
        let dim = truth.coef.len();
        let inputs =
            Matrix::new(&x, x.len() / dim, dim, Order::RowMajor).expect("each row has a value for each weight");
        let mut y = truth.predict(inputs, runner)?;
        ensure!(all_finite(&y), "`{}` is not finite on every row; change the intercept or the norm", truth.name());
        if self.noise > 0.0 {
            y.iter_mut().for_each(|y| *y += self.noise * sample_normal(rng));
        }
        Ok(Synthetic { x, y, truth })
    }
}
