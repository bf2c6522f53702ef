//! Model specifications, fitted models and their predictions.

mod canonical;
mod columns;

pub(crate) mod form;

mod likelihood;
mod loss;
mod predict;
mod setting;
mod spec;
mod status;
mod term;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::formula::curves::{CURVES, NamedCurve};
pub use crate::formula::free::Free;
pub use canonical::Redundancy;
pub use columns::{Category, Clock, Positions};
pub use loss::{Guard, Loss};
pub use predict::Predictions;
pub(crate) use predict::format_prediction_notes;
pub use setting::{Parameters, Setting, SettingError};
pub use spec::{Alpha, Neurons, Settings, Spec};
pub use status::{Assessment, Status};
pub use term::Term;

pub(crate) use canonical::{canonicalise, find_leading_column};
pub(crate) use likelihood::{Dispersion, HUBER_DEVIATIONS, Likelihood, compute_huber_threshold};
pub(crate) use spec::find_columns;

use crate::data::{Projection, Role, default_name};
use crate::error::ensure;
use crate::formula::Constraint;
use crate::math::normal::normal_density;
use crate::math::vector::{all_finite, linspace, scale_vector, weighted_mean};
use crate::{Activation, Result};
use form::Form;
use term::named;

/// The model `y ≈ scale·σ(x·coef + intercept) + offset`, in the units of the data. It may have further terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Model {
    /// σ. A learned link is saved under the name of its kind, such as `spline`, with its formula as `link`.
    #[serde(flatten, with = "named")]
    pub activation: Activation,
    /// The name of each input column.
    pub features: Vec<String>,
    /// The weight of each input column.
    pub coef: Vec<f64>,
    /// The constant inside σ.
    pub intercept: f64,
    /// The factor on σ.
    pub scale: f64,
    /// The constant outside σ.
    pub offset: f64,
    /// The other neurons of a sum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further: Vec<Term>,
    /// The weight with which each column is added outside σ, if any is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linear: Vec<f64>,
    /// The function that turns the sum into the mean: `exp` or `sigmoid`, for learned links of counts or labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outer: Option<Activation>,
    /// The indices of the columns that are replaced by their natural logarithms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<usize>,
    /// The name of the column that was predicted, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The guard that keeps the predictions in range, under a Poisson or binomial loss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
    /// The standard deviation of the linear predictor on the training rows of a learned link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index_spread: Option<f64>,
    /// How far a Hermite coefficient of that link may be from the true one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_error: Option<f64>,
    /// The minimum and maximum of the linear predictor on the training rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index_range: Option<[f64; 2]>,
    /// The roles of the training columns other than the inputs and the target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Role>,
    /// The text columns, whose indicators are the last of the features.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<Category>,
    /// How each column of dates or durations is counted, under the column's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clocks: BTreeMap<String, Clock>,
    /// The unit of each column that had one, the target included.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
    /// The positions of the inputs, if the table had no column names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positions: Option<Positions>,
    /// The settings of the fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// The labels that stand for 0 and 1, if the targets were classes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<[Label; 2]>,
    /// The covariance for prediction bands, once [`infer`](crate::infer) has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncertainty: Option<Uncertainty>,
    /// The status of the fit. Model files before version 3 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assessment: Option<Assessment>,
}

/// The covariance of a model's parameters, and the noise about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uncertainty {
    pub(crate) loss: Loss,
    /// The centre and the factor of each column, in the parameters below.
    pub(crate) centre: Vec<f64>,
    pub(crate) units: Vec<f64>,
    /// Vectors whose outer products sum to the covariance.
    pub(crate) root: Vec<Vec<f64>>,
    /// The variance of a new row of average weight about its mean, where the loss does not fix it.
    pub(crate) noise: f64,
    /// Where the loss does fix it: the trials or the exposure of an average row, and the factor on the variance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) dispersion: Option<f64>,
    /// The degrees of freedom of Student's t, or `None` for the normal distribution.
    pub(crate) degrees: Option<f64>,
}

/// The name of a class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Label {
    /// A Boolean.
    Flag(bool),
    /// An integer.
    Whole(i64),
    /// Any other number.
    Number(f64),
    /// A string.
    Text(String),
}

impl Model {
    /// σ(x·coef), with numbered features.
    pub fn plain(activation: &Activation, coef: Vec<f64>) -> Self {
        Self { features: (0..coef.len()).map(default_name).collect(), ..Self::without_features(activation, coef) }
    }

    /// Like `plain`, but without feature names, for internal models.
    pub(crate) fn without_features(activation: &Activation, coef: Vec<f64>) -> Self {
        Self {
            activation: activation.clone(),
            features: Vec::new(),
            coef,
            intercept: 0.0,
            scale: 1.0,
            offset: 0.0,
            further: Vec::new(),
            linear: Vec::new(),
            outer: None,
            logs: Vec::new(),
            target: None,
            guard: None,
            index_spread: None,
            link_error: None,
            index_range: None,
            roles: Vec::new(),
            categories: Vec::new(),
            clocks: BTreeMap::new(),
            units: BTreeMap::new(),
            positions: None,
            settings: None,
            classes: None,
            uncertainty: None,
            assessment: None,
        }
    }

    /// Fails unless each feature has one weight and every parameter is finite.
    pub fn check(&self) -> Result<()> {
        let feature_count = self.features.len();
        for term in self.terms_with_linear() {
            let coefficient_count = term.coef.len();
            ensure!(
                feature_count == coefficient_count && coefficient_count > 0,
                "the model has {feature_count} features and {coefficient_count} weights"
            );
            let is_finite = all_finite(&term.coef) && all_finite(&[term.intercept, term.scale, self.offset]);
            ensure!(is_finite, "a parameter of the model is not finite");
            term.activation.check_known()?;
        }
        self.outer.iter().try_for_each(Activation::check_known)?;
        ensure!(self.guard.is_none_or(|guard| guard.floor > 0.0), "the floor of the model's guard is not positive");
        self.check_columns()
    }

    /// Fails unless there are features, and the logarithms and the categories refer to them.
    pub(crate) fn check_columns(&self) -> Result<()> {
        ensure!(!self.features.is_empty(), "the model has no features");
        ensure!(
            self.logs.iter().all(|&column| column < self.features.len()),
            "the model's `logs` must be indices below its feature count {}; got {:?}",
            self.features.len(),
            self.logs
        );
        ensure!(self.categories.iter().all(|it| !it.levels.is_empty()), "a category of the model has no level");
        let indicators: Vec<String> = self.categories.iter().flat_map(Category::indicators).collect();
        ensure!(self.features.ends_with(&indicators), "the model's categories do not match its features");
        Ok(())
    }

    /// The link as a function of the standardized linear predictor, as [`analyze`](crate::analyze) assumes. A fixed
    /// activation is returned unchanged.
    pub fn standard_link(&self) -> Activation {
        let learned = self.activation.spline().zip(self.index_spread);
        let spline = learned.and_then(|(spline, spread)| spline.moved(spread.recip(), 0.0));
        let loss = self.guard.map_or(Loss::Squared, |guard| Loss::from_criterion(guard.criterion()));
        let given = || self.activation.formula().parse().unwrap_or_else(|_| self.activation.clone());
        let link =
            spline.map_or_else(given, |spline| Activation::from_spline(&spline, loss.natural_link(), Constraint::Free));
        self.link_error.and_then(|error| Activation::with_error_bound(error, link.formula()).ok()).unwrap_or(link)
    }

    /// Sets `link_error` for a link learned from `row_count` rows with the residual `mean_square`.
    ///
    /// A Hermite coefficient has the standard error of a mean of the noise. The sample mean and standard deviation of
    /// the linear predictor also have errors of about 1/√n, which change the link in proportion to its slope.
    pub(crate) fn set_link_error(&mut self, row_count: f64, mean_square: f64) {
        const STANDARD_ERRORS: f64 = 4.0;
        let Some(deviation) = self.index_spread else { return };
        let nodes: Vec<f64> = linspace(-3.0, 3.0, 13).collect();
        let [_, slopes] = self.activation.jets(&scale_vector(deviation, &nodes));
        let squares: Vec<f64> = slopes.iter().map(|slope| (deviation * slope).powi(2)).collect();
        let mean_squared_slope = weighted_mean(&squares, &Vec::from_iter(nodes.into_iter().map(normal_density)));
        self.link_error = Some(STANDARD_ERRORS * ((mean_square + mean_squared_slope) / row_count).sqrt())
            .filter(|error| error.is_normal());
    }

    /// The settings of the fit. If none are stored, returns the defaults with the loss inferred from the model.
    pub fn settings(&self) -> Settings {
        let bounded = self.guard.map(|guard| Loss::from_criterion(guard.criterion()));
        let loss = bounded.or(self.uncertainty.as_ref().map(|it| it.loss)).unwrap_or_default();
        self.settings.clone().unwrap_or_else(|| Settings { loss, ..Spec::default().settings() })
    }

    /// The `Spec` for a refit, on inputs that are already log-transformed.
    pub(crate) fn to_spec(&self) -> Spec {
        let Settings { free, loss, alpha, l1_ratio, parameters, linear, .. } = self.settings();
        let activation = Activation::sum(self.terms().iter().map(Term::to_requested_activation).collect());
        Spec { free, loss, alpha, l1_ratio, parameters, linear, ..Spec::new(activation) }
    }

    /// Its form, unless it is a plain neuron.
    pub(crate) fn build_form(&self) -> Result<Option<Form>> {
        let spec = self.to_spec();
        let form = spec.needs_form().then(|| Form::new(&spec, &self.features)).transpose()?;
        let has_linear_term = form.as_ref().is_some_and(|form| form.layout.neurons().len() < form.layout.terms.len());
        ensure!(has_linear_term != self.linear.is_empty(), "the model's settings do not match its terms");
        Ok(form.map(|form| form.with_knots_of(self)))
    }

    /// The value of each parameter under its name, and those of the quantities that follow from a named curve.
    pub fn parameters(&self) -> Result<Vec<(String, f64)>> {
        self.check()?;
        if let Some(form) = self.build_form()? {
            return Ok(form.list_estimates(self));
        }
        let free = if self.learned_spline().is_some() { Free::NONE } else { self.settings().free };
        Ok(self.list_plain_parameters(free).into_iter().map(|(_, name, value)| (name, value)).collect())
    }

    /// The index, name and value of each coefficient of a plain neuron, and of each other parameter that was `fitted`
    /// or fixed by name.
    pub(crate) fn list_plain_parameters(&self, fitted: Free) -> Vec<(usize, String, f64)> {
        let is_fixed = |name: &str| {
            let setting = self.settings.as_ref().and_then(|settings| settings.parameters.get(name));
            matches!(setting, Some(Setting::Fixed(_)))
        };
        let coefficients = self.features.iter().zip(&self.coef).enumerate();
        let mut parameters: Vec<_> = coefficients
            .map(|(j, (column, &coefficient))| (j, form::format_coefficient_name(column), coefficient))
            .collect();
        let others = [(fitted.intercept, self.intercept), (fitted.scale, self.scale), (fitted.offset, self.offset)];
        for (k, (name, (is_fitted, value))) in (self.coef.len()..).zip(form::RESERVED_NAMES.into_iter().zip(others)) {
            if is_fitted || is_fixed(name) {
                parameters.push((k, name.into(), value));
            }
        }
        parameters
    }

    /// The features that are not indicators.
    pub fn numeric_features(&self) -> &[String] {
        let indicators: usize = self.categories.iter().map(|category| category.levels.len().saturating_sub(1)).sum();
        &self.features[..self.features.len().saturating_sub(indicators)]
    }

    /// Whether the features were given names, rather than just numbered.
    pub fn has_names(&self) -> bool {
        self.features.iter().enumerate().any(|(j, name)| *name != default_name(j))
    }

    /// The spline of its first term, if a fit learned that.
    pub(crate) fn learned_spline(&self) -> Option<&oneuron_kernels::Spline> {
        self.activation.spline().filter(|_| self.index_spread.is_some())
    }

    /// The linear predictor in the form that the row kernels use.
    pub(crate) fn projection(&self) -> Projection {
        Projection::new(&self.coef, self.intercept)
    }
}
