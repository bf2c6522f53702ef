//! What is fitted.

use std::num::{ParseFloatError, ParseIntError};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::form::RESERVED_NAMES;
use super::{Free, Loss, Parameters, Setting};
use crate::data::Role;
use crate::error::{Conflict, ensure};
use crate::formula::{Constraint, MAX_TERMS};
use crate::wording::{quoted, suggestion};
use crate::{Activation, Error, Result};

/// A model with its loss and its penalty. It contains no data and no solver options.
///
/// ```
/// use ndarray::array;
/// use oneuron::model::{Free, Loss};
/// use oneuron::{Data, Options, Runner, Spec};
///
/// let x = array![[0.0], [1.0], [2.0], [3.0]];
/// let y = array![1.0, 2.0, 4.0, 8.0];
/// let mut spec = Spec::new("exp(z)".parse()?);
/// spec.loss = Loss::Poisson;
/// spec.free = Free { intercept: true, ..Free::NONE };
/// let fitted = spec.fit(&Data::new(x.view(), y.view())?, &Options::default(), &Runner::default())?;
/// assert!((fitted.model.coef[0] - 2_f64.ln()).abs() < 1e-9);
/// # Ok::<(), oneuron::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spec {
    /// σ, a named curve, or a sum of those. The names `spline`, `monotone`, `convex` and `concave` ask for σ to be learned.
    pub activation: Activation,
    /// Which parameters are fitted beside the weights.
    pub free: Free,
    /// What is minimised.
    pub loss: Loss,
    /// The strength of the penalty on the weights.
    pub alpha: Alpha,
    /// The L1 fraction of that penalty; the rest is L2.
    pub l1_ratio: f64,
    /// The parameters that are fixed, bounded, tied or freed.
    pub parameters: Parameters,
    /// The names of the columns that are replaced by their natural logarithms.
    pub log: Vec<String>,
    /// The names of the columns that are excluded from the linear predictor, and added linearly.
    pub linear: Vec<String>,
    /// How many times the first term is repeated.
    pub neurons: Neurons,
}

/// The part of a [`Spec`] that its [`Model`](crate::Model) does not show, and keeps for another fit of the same kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// Which parameters were fitted beside the weights.
    pub free: Free,
    /// What was minimised.
    pub loss: Loss,
    /// The strength of the penalty.
    pub alpha: Alpha,
    /// The L1 fraction of it.
    pub l1_ratio: f64,
    /// The parameters that were fixed, bounded, tied or freed.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    /// The columns that were added linearly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linear: Vec<String>,
}

/// The number of copies of the first term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "the number of neurons is a whole number or 'auto'")]
pub enum Neurons {
    /// As many as the data support.
    Auto,
    /// A fixed count.
    #[serde(untagged)]
    Given(usize),
}

impl FromStr for Neurons {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" { Ok(Self::Auto) } else { text.parse().map(Self::Given) }
    }
}

/// The α of the objective `mean deviance/2 + α·(l1_ratio·|w|₁ + (1 − l1_ratio)·|w|²/2)`, as in scikit-learn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alpha {
    /// The best along a path, by five-fold cross-validation.
    Cv,
    /// A fixed value.
    #[serde(untagged)]
    Given(f64),
}

impl FromStr for Alpha {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "cv" { Ok(Self::Cv) } else { text.parse().map(Self::Given) }
    }
}

impl Default for Spec {
    /// A learned link.
    fn default() -> Self {
        Self::new(Activation::to_learn(Constraint::Free))
    }
}

impl Spec {
    /// Least squares with every parameter free, and no penalty.
    pub fn new(activation: Activation) -> Self {
        Self {
            activation,
            free: Free::ALL,
            loss: Loss::Squared,
            alpha: Alpha::Given(0.0),
            l1_ratio: 0.0,
            parameters: Parameters::new(),
            log: Vec::new(),
            linear: Vec::new(),
            neurons: Neurons::Given(1),
        }
    }

    /// The same with one more setting.
    ///
    /// ```
    /// use oneuron::model::Setting;
    /// use oneuron::{Data, Matrix, Options, Order, Runner, Spec};
    ///
    /// let dose = [0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0];
    /// let response = dose.map(|dose| 100.0 / (1.0 + dose / 2.0));
    /// let data = Data::new(Matrix::new(&dose[..], 7, 1, Order::RowMajor).unwrap(), &response[..])?;
    /// let spec = Spec::new("hill".parse()?).with("bottom", Setting::Fixed(0.0));
    /// let fit = spec.fit(&data, &Options::default(), &Runner::default())?;
    /// assert!((fit.parameter("ec50").unwrap().estimate - 2.0).abs() < 1e-9);
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn with(mut self, name: &str, setting: Setting) -> Self {
        self.parameters.insert(name.into(), setting);
        self
    }

    /// Sets the loss.
    pub fn with_loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    /// Sets the strength of the penalty, and the L1 fraction of it.
    pub fn with_penalty(self, alpha: Alpha, l1_ratio: f64) -> Self {
        Self { alpha, l1_ratio, ..self }
    }

    /// Sets the number of copies of the first term.
    pub fn with_neurons(self, neurons: Neurons) -> Self {
        Self { neurons, ..self }
    }

    /// Sets which of the intercept, the scale and the offset are fitted.
    pub fn with_free(self, free: Free) -> Self {
        Self { free, ..self }
    }

    pub(crate) fn settings(&self) -> Settings {
        let Self { free, loss, alpha, l1_ratio, .. } = *self;
        Settings { free, loss, alpha, l1_ratio, parameters: self.parameters.clone(), linear: self.linear.clone() }
    }

    /// Makes the spec explicit: the loss that `roles` imply, every term, and the free parameters.
    pub(crate) fn resolve(&self, roles: &[Role]) -> Result<Self> {
        let mut spec = Self { loss: self.loss.with_roles(roles)?, ..self.clone() };
        if let Neurons::Given(count) = self.neurons {
            ensure!(
                (1..=MAX_TERMS).contains(&count),
                "the number of neurons must be from 1 to {MAX_TERMS}, not {count}"
            );
            spec.activation = self.activation.with_first_repeated(count);
            spec.neurons = Neurons::Given(1);
        }
        if spec.neurons != Neurons::Auto && spec.has_generalized_linear_link() {
            spec.free = Free { scale: false, offset: false, ..spec.free };
        }
        for (name, is_free) in
            RESERVED_NAMES.into_iter().zip([&mut spec.free.intercept, &mut spec.free.scale, &mut spec.free.offset])
        {
            if let Some(setting) = self.parameters.get(name) {
                *is_free = !is_fixed_at_default(name, setting);
            }
        }
        Ok(spec)
    }

    /// Whether σ is the inverse link of an ordinary generalised linear model under this loss.
    fn has_generalized_linear_link(&self) -> bool {
        self.activation.is_plain()
            && match self.loss {
                Loss::Binomial => self.activation.is_distribution_function(),
                Loss::Poisson => self.activation.is_exponential(),
                Loss::Squared | Loss::Huber => false,
            }
    }

    /// Whether this is a linear or generalized linear model, whose loss has only one minimum.
    pub(crate) fn is_generalized_linear(&self) -> bool {
        let is_linear = !self.loss.is_bounded() && self.activation.is_plain() && self.activation.is_line();
        is_linear || self.has_generalized_linear_link() && !self.free.scale && !self.free.offset
    }

    /// Whether the parameters need a `Form`, because [`Free`] cannot express their constraints.
    pub(crate) fn needs_form(&self) -> bool {
        let is_plain = |(name, setting): (&String, &Setting)| {
            RESERVED_NAMES.contains(&name.as_str()) && (*setting == Setting::Free || is_fixed_at_default(name, setting))
        };
        let is_one_neuron = self.activation.is_plain() || self.activation.is_to_learn();
        !(is_one_neuron && self.linear.is_empty() && self.parameters.iter().all(is_plain))
    }

    /// Whether any term's link is to be learned.
    pub(crate) fn learns_links(&self) -> bool {
        self.activation.terms().iter().any(Activation::is_to_learn)
    }

    /// Whether the terms add up to the logarithm or the logit of the mean. They do if all the curved ones are learned.
    pub(crate) fn is_on_natural_scale(&self) -> bool {
        let is_scale_free = |term: &Activation| term.is_to_learn() || term.is_identity() || term.name() == "line";
        self.loss.is_bounded() && self.learns_links() && self.activation.terms().iter().all(is_scale_free)
    }

    pub(crate) fn is_penalised(&self) -> bool {
        self.alpha != Alpha::Given(0.0)
    }

    /// Whether a penalized fit takes its scale and its start from a fit with no penalty. Otherwise the scale is 1, and
    /// descent from zero coefficients finds the minimum.
    pub(crate) fn needs_unpenalized_fit(&self) -> bool {
        let activation = &self.activation;
        if !activation.is_plain() {
            return true;
        }
        // The coefficients of a linear model absorb its scale.
        let is_linear = !self.loss.is_bounded() && activation.is_line() && self.free.intercept;
        self.free.scale && !is_linear || !activation.shape().benign
    }

    pub(crate) fn without_penalty(&self) -> Self {
        Self { alpha: Alpha::Given(0.0), ..self.clone() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Alpha::Given(alpha) = self.alpha {
            ensure!((0.0..1e300).contains(&alpha), "alpha must be finite, and 0 or more; got {alpha}");
        }
        ensure!((0.0..=1.0).contains(&self.l1_ratio), "l1_ratio must be from 0 to 1, not {}", self.l1_ratio);
        if self.activation.is_to_learn() && !(self.free.scale && self.free.offset) {
            return Err(Conflict::FixedLearnedLink.into());
        }
        let has_log_input = self.log.iter().any(|column| !self.linear.contains(column));
        ensure!(
            !has_log_input || !self.activation.terms().iter().any(Activation::is_log),
            "`{}` takes the logarithm of its column itself",
            self.activation
        );

        Ok(())
    }
}

/// Whether the setting fixes the scale at 1, or the intercept or the offset at 0.
fn is_fixed_at_default(name: &str, setting: &Setting) -> bool {
    *setting == Setting::Fixed(f64::from(name == "scale"))
}

/// The sorted indices of the `requested` columns in `names`. A categorical column matches all its indicators.
pub(crate) fn find_columns(requested: &[String], names: &[String]) -> Result<Vec<usize>> {
    let mut indices = Vec::new();
    for column in requested {
        let matches_column =
            |name: &str| name.strip_prefix(column).is_some_and(|rest| rest.is_empty() || rest.starts_with('='));
        let previous_count = indices.len();
        indices.extend((0..names.len()).filter(|&j| matches_column(&names[j])));
        if indices.len() == previous_count {
            let hint = suggestion(column, names.iter().map(String::as_str));
            return Err(Error::Invalid(format!("`{column}` is not among the inputs {}{hint}", quoted(names))));
        }
    }
    indices.sort_unstable();
    indices.dedup();
    Ok(indices)
}

impl FromStr for Spec {
    type Err = Error;

    /// Parses an activation, a named curve or a sum, with the defaults of [`Spec::new`].
    fn from_str(formula: &str) -> Result<Self> {
        formula.parse().map(Self::new)
    }
}
