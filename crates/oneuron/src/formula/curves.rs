//! The named curves. Each is a neuron of one column, with other names for its parameters.

use std::f64::consts::{FRAC_PI_2, LN_2, PI, SQRT_2, TAU};
use std::sync::LazyLock;

use crate::Activation;
use crate::formula::normalize_name;
use crate::math::roots::find_root;
use Domain::{Any, Positive, Within};
use Kind::{Intercept, Length, Location, Offset, Scale, Shape, Weight, Width};

/// A curve y(x) that is known by its name, such as `hill` or `gaussian`.
#[derive(Debug)]
#[non_exhaustive]
pub struct NamedCurve {
    /// Its name.
    pub name: &'static str,
    /// y, in terms of x and the parameters.
    pub equation: &'static str,
    /// σ, in terms of z and of a shape parameter k.
    pub link: &'static str,
    /// Whether the linear predictor is linear in the logarithm of x.
    pub is_log: bool,
    pub(crate) parameters: &'static [(&'static str, Kind, Domain)],
    pub(crate) derived: &'static [Derived],
    /// The scale when every parameter is 0.
    pub(crate) base_scale: f64,
    /// Whether the scale is never negative.
    pub(crate) has_non_negative_scale: bool,
    /// The values of k from which a search starts.
    pub(crate) initial_shapes: &'static [f64],
}

/// The part that a parameter v plays in `scale·σ(z; shapes) + offset`, where `z = weight·(t − location) + intercept`
/// and t is an input or its logarithm. Where no parameter gives the weight, it is 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// The weight of this one of the term's inputs is this factor times v.
    Weight(usize, f64),
    /// The weight is this factor over v.
    Width(f64),
    /// The location is v, or its logarithm if t is one.
    Location,
    Intercept,
    /// This one of σ's shape parameters.
    Shape(usize),
    /// This one of the increments of a learned link.
    Increment(usize),
    /// σ's shape parameter is v times the weight.
    Length,
    /// This factor times v is added to the scale.
    Scale(f64),
    /// The offset. This factor times v is also added to the scale.
    Offset(f64),
}

/// The values that a parameter can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Domain {
    Any,
    /// Above 0. It is fitted, and its interval is found, on a log scale.
    Positive,
    Within(f64, f64),
    /// The same as `Positive`, but fixed at this value unless the user says otherwise.
    Preset(f64),
}

/// A quantity that follows from a curve's parameters, given in their order.
#[derive(Debug)]
pub(crate) struct Derived {
    pub name: &'static str,
    pub value: fn(&[f64]) -> f64,
}

const NON_NEGATIVE: Domain = Within(0.0, f64::INFINITY);
const UNIT_INTERVAL: Domain = Within(0.0, 1.0);
const CENTER: (&str, Kind, Domain) = ("center", Location, Any);
const HEIGHT: (&str, Kind, Domain) = ("height", Scale(1.0), Any);
const OFFSET: (&str, Kind, Domain) = ("offset", Offset(0.0), Any);
const TOP: (&str, Kind, Domain) = ("top", Scale(1.0), Any);
const BOTTOM: (&str, Kind, Domain) = ("bottom", Offset(-1.0), Any);
const EC50: (&str, Kind, Domain) = ("ec50", Location, Positive);
const HILL: (&str, Kind, Domain) = ("hill", Weight(0, 1.0), Any);
const GROWTH: &[(&str, Kind, Domain)] = &[("midpoint", Location, Any), ("rate", Weight(0, 1.0), Any), TOP, BOTTOM];

const DEFAULTS: NamedCurve = NamedCurve {
    name: "",
    equation: "",
    link: "",
    is_log: false,
    parameters: &[],
    derived: &[],
    base_scale: 0.0,
    has_non_negative_scale: false,
    initial_shapes: &[],
};

/// Every named curve.
pub static CURVES: [NamedCurve; 15] = [
    NamedCurve {
        name: "gaussian",
        equation: "offset + height·exp(−(x − center)²/(2·sigma²))",
        link: "exp(-z^2/2)",
        parameters: &[CENTER, ("sigma", Width(1.0), Positive), HEIGHT, OFFSET],
        derived: &[
            Derived { name: "fwhm", value: |v| (8.0 * LN_2).sqrt() * v[1] },
            Derived { name: "area", value: |v| TAU.sqrt() * v[1] * v[2] },
        ],
        ..DEFAULTS
    },
    NamedCurve {
        name: "lorentzian",
        equation: "offset + height/(1 + ((x − center)/gamma)²)",
        link: "1/(1+z^2)",
        parameters: &[CENTER, ("gamma", Width(1.0), Positive), HEIGHT, OFFSET],
        derived: &[
            Derived { name: "fwhm", value: |v| 2.0 * v[1] },
            Derived { name: "area", value: |v| PI * v[1] * v[2] },
        ],
        ..DEFAULTS
    },
    NamedCurve {
        name: "voigt",
        equation: "offset + height·V(x − center; sigma, gamma)/V(0; sigma, gamma)",
        link: "faddeeva(z/sqrt(2), k/sqrt(2))/faddeeva(0, k/sqrt(2))",
        parameters: &[CENTER, ("sigma", Width(1.0), Positive), ("gamma", Length, NON_NEGATIVE), HEIGHT, OFFSET],
        derived: &[
            Derived { name: "fwhm", value: |v| voigt_fwhm(v[1], v[2]) },
            Derived { name: "area", value: |v| v[3] / voigt_density(0.0, v[1], v[2]) },
        ],
        initial_shapes: &[0.7],
        ..DEFAULTS
    },
    NamedCurve {
        name: "pseudo_voigt",
        equation: "offset + height·(fraction/(1 + u²) + (1 − fraction)/2^u²),  u = 2·(x − center)/fwhm",
        link: "k/(1+z^2) + (1-k)*exp(-log(2)*z^2)",
        parameters: &[CENTER, ("fwhm", Width(2.0), Positive), ("fraction", Shape(0), UNIT_INTERVAL), HEIGHT, OFFSET],
        derived: &[Derived {
            name: "area",
            value: |v| v[1] * v[3] * (v[2] * FRAC_PI_2 + (1.0 - v[2]) * (0.25 * PI / LN_2).sqrt()),
        }],
        initial_shapes: &[0.5],
        ..DEFAULTS
    },
    NamedCurve {
        name: "hill",
        equation: "bottom + (top − bottom)/(1 + (ec50/x)^hill)",
        link: "sigmoid(z)",
        is_log: true,
        parameters: &[EC50, HILL, TOP, BOTTOM],
        derived: &[
            Derived { name: "ec10", value: |v| effective_dose(0.1, v[0], v[1], 1.0) },
            Derived { name: "ec90", value: |v| effective_dose(0.9, v[0], v[1], 1.0) },
        ],
        has_non_negative_scale: true,
        ..DEFAULTS
    },
    NamedCurve {
        name: "hill5",
        equation: "bottom + (top − bottom)/(1 + (c/x)^hill)^asymmetry",
        // It is ½ at z = 0, so that the location is the true EC50.
        link: "sigmoid(z - log(expm1(log(2)/k)))^k",
        is_log: true,
        parameters: &[EC50, HILL, ("asymmetry", Shape(0), Positive), TOP, BOTTOM],
        derived: &[
            Derived { name: "c", value: |v| v[0] * (LN_2 / v[2]).exp_m1().powf(v[1].recip()) },
            Derived { name: "ec10", value: |v| effective_dose(0.1, v[0], v[1], v[2]) },
            Derived { name: "ec90", value: |v| effective_dose(0.9, v[0], v[1], v[2]) },
        ],
        has_non_negative_scale: true,
        initial_shapes: &[1.0],
        ..DEFAULTS
    },
    NamedCurve {
        name: "michaelis_menten",
        equation: "vmax·x/(km + x)",
        link: "sigmoid(z)",
        is_log: true,
        parameters: &[("vmax", Scale(1.0), Any), ("km", Location, Positive)],
        ..DEFAULTS
    },
    NamedCurve {
        name: "decay",
        equation: "offset + amplitude·exp(−rate·x)",
        link: "exp(z)",
        parameters: &[("amplitude", Scale(1.0), Any), ("rate", Weight(0, -1.0), Any), OFFSET],
        derived: &[
            Derived { name: "tau", value: |v| v[1].recip() },
            Derived { name: "half_life", value: |v| LN_2 / v[1] },
        ],
        ..DEFAULTS
    },
    NamedCurve {
        name: "logistic",
        equation: "bottom + (top − bottom)/(1 + exp(−rate·(x − midpoint)))",
        link: "sigmoid(z)",
        parameters: GROWTH,
        has_non_negative_scale: true,
        ..DEFAULTS
    },
    NamedCurve {
        name: "gompertz",
        equation: "bottom + (top − bottom)·exp(−exp(−rate·(x − midpoint)))",
        link: "exp(-exp(-z))",
        parameters: GROWTH,
        has_non_negative_scale: true,
        ..DEFAULTS
    },
    NamedCurve {
        name: "power",
        equation: "offset + amplitude·x^exponent",
        link: "exp(z)",
        is_log: true,
        parameters: &[("amplitude", Scale(1.0), Any), ("exponent", Weight(0, 1.0), Any), OFFSET],
        ..DEFAULTS
    },
    NamedCurve {
        name: "sine",
        equation: "offset + amplitude·sin(2π·frequency·x + phase)",
        link: "sin(z)",
        parameters: &[
            ("amplitude", Scale(1.0), NON_NEGATIVE),
            ("frequency", Weight(0, TAU), Positive),
            ("phase", Intercept, Any),
            OFFSET,
        ],
        derived: &[Derived { name: "period", value: |v| v[1].recip() }],
        ..DEFAULTS
    },
    NamedCurve {
        name: "von_mises",
        equation: "offset + height·exp(kappa·(cos(2π·(x − center)/period) − 1))",
        link: "exp(k*(cos(z)-1))",
        parameters: &[
            CENTER,
            ("kappa", Shape(0), Positive),
            ("period", Width(TAU), Domain::Preset(TAU)),
            HEIGHT,
            OFFSET,
        ],
        initial_shapes: &[1.0, 5.0, 30.0],
        ..DEFAULTS
    },
    NamedCurve {
        name: "psychometric",
        equation: "guess + (1 − guess − lapse)·normal_cdf((x − threshold)/width)",
        link: "normal_cdf(z)",
        parameters: &[
            ("threshold", Location, Any),
            ("width", Width(1.0), Positive),
            ("guess", Offset(-1.0), UNIT_INTERVAL),
            ("lapse", Scale(-1.0), UNIT_INTERVAL),
        ],
        base_scale: 1.0,
        ..DEFAULTS
    },
    NamedCurve {
        name: "line",
        equation: "offset + slope·x",
        link: "z",
        parameters: &[("slope", Weight(0, 1.0), Any), OFFSET],
        base_scale: 1.0,
        ..DEFAULTS
    },
];

impl NamedCurve {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        let normalized = normalize_name(name);
        CURVES.iter().find(|curve| normalize_name(curve.name) == normalized)
    }

    /// The names of its parameters, and then those of the quantities that follow from them.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().map(|parameter| parameter.0).chain(self.derived.iter().map(|derived| derived.name))
    }

    /// Whether it has a parameter of this `kind`.
    pub(crate) fn has_parameter(&self, kind: Kind) -> bool {
        self.parameters.iter().any(|parameter| parameter.1 == kind)
    }

    pub(crate) fn shape_names(&self) -> Vec<String> {
        Vec::from_iter((!self.initial_shapes.is_empty()).then(|| "k".into()))
    }
}

/// The dose at which the response has covered this `fraction` of its range, from its value at zero.
fn effective_dose(fraction: f64, ec50: f64, hill: f64, asymmetry: f64) -> f64 {
    let height = if hill > 0.0 { fraction } else { 1.0 - fraction };
    let odds = |height: f64| (-height.ln() / asymmetry).exp_m1();
    ec50 * (odds(0.5) / odds(height)).powf(hill.recip())
}

/// The convolution of a normal density with Cauchy's.
fn voigt_density(x: f64, sigma: f64, gamma: f64) -> f64 {
    static FADDEEVA: LazyLock<Activation> =
        LazyLock::new(|| Activation::with_parameters("faddeeva(z, k)", &["k"]).expect("the formula is valid"));
    let unit = SQRT_2 * sigma;
    let mut value = [0.0];
    FADDEEVA.write_values(&[x / unit], &[gamma / unit], &mut value);
    value[0] / (PI.sqrt() * unit)
}

fn voigt_fwhm(sigma: f64, gamma: f64) -> f64 {
    // Olivero and Longbothum's formula is right to 0.02%.
    let estimate = 1.0692 * gamma + (0.8664 * gamma * gamma + 8.0 * LN_2 * sigma * sigma).sqrt();
    let half = 0.5 * voigt_density(0.0, sigma, gamma);
    find_root(|width| voigt_density(0.5 * width, sigma, gamma) - half, [0.999 * estimate, 1.001 * estimate])
        .unwrap_or(estimate)
}
