//! The names that a formula may use.

use oneuron_kernels::{Function, Op, Spline};

use super::curves::{CURVES, NamedCurve};
use super::spline;

pub(super) enum Meaning {
    Elementary(Function),
    /// A formula in `z`.
    Formula(&'static str),
    /// A formula in `z` and a number `k`, with the default of that number.
    Family(&'static str, f64),
    Hermite,
    Faddeeva,
    /// A spline given by numbers: their parser, and the error message if it fails.
    Spline(fn(&[f64]) -> Option<Spline>, &'static str),
    Extreme(fn(usize, usize) -> Op),
}

use Meaning::{Elementary, Family, Formula};

/// Every function. A new activation is one line here. The defaults are PyTorch's and JAX's.
const FUNCTIONS: &[(&str, Meaning)] = &[
    ("identity", Formula("z")),
    ("silu", Formula("z*sigmoid(z)")),
    ("relu", Formula("max(z, 0)")),
    ("relu6", Formula("min(max(z, 0), 6)")),
    ("leaky_relu", Family("max(z, 0) + k*min(z, 0)", 0.01)),
    ("prelu", Family("leaky_relu(k, z)", 0.25)),
    ("rrelu", Formula("leaky_relu(11/48, z)")),
    ("gelu", Formula("z*normal_cdf(z)")),
    ("gelu_tanh", Formula("z*sigmoid(sqrt(8/pi)*(z + 0.044715*z^3))")),
    ("quick_gelu", Formula("swish(1.702, z)")),
    ("elu", Family("max(z, 0) + k*expm1(min(z, 0))", 1.0)),
    ("celu", Family("k*elu(z/k)", 1.0)),
    ("selu", Formula("1.0507009873554805*elu(1.6732632423543772, z)")),
    ("swish", Family("z*sigmoid(k*z)", 1.0)),
    ("mish", Formula("z*tanh(softplus(z))")),
    ("softplus", Elementary(Function::Softplus)),
    ("squareplus", Family("(z + sqrt(z^2 + k))/2", 4.0)),
    ("sparse_plus", Formula("(hardtanh(z) + 1)^2/4 + max(z - 1, 0)")),
    ("sigmoid", Elementary(Function::Sigmoid)),
    ("logsigmoid", Formula("-softplus(-z)")),
    ("sparse_sigmoid", Formula("(hardtanh(z) + 1)/2")),
    ("hardsigmoid", Formula("min(max(z/6 + 0.5, 0), 1)")),
    ("hardswish", Formula("z*hardsigmoid(z)")),
    ("hardsilu", Formula("hardswish(z)")),
    ("tanh", Elementary(Function::Tanh)),
    ("hardtanh", Formula("min(max(z, -1), 1)")),
    ("softsign", Formula("z/(1 + abs(z))")),
    ("tanhshrink", Formula("z - tanh(z)")),
    ("softshrink", Family("max(z - k, 0) + min(z + k, 0)", 0.5)),
    ("hardshrink", Family("z*step(abs(z) - k)", 0.5)),
    ("threshold", Family("z*step(z - k)", 1.0)),
    ("sign", Elementary(Function::Sign)),
    ("step", Formula("(sign(z) + 1)/2")),
    ("heaviside", Formula("step(z)")),
    ("abs", Elementary(Function::Abs)),
    ("square", Elementary(Function::Power(2))),
    ("sqrt", Elementary(Function::Sqrt)),
    ("exp", Elementary(Function::Exp)),
    ("expm1", Elementary(Function::Expm1)),
    ("log", Elementary(Function::Log)),
    ("ln", Elementary(Function::Log)),
    ("log2", Formula("log(z)/log(2)")),
    ("log10", Formula("log(z)/log(10)")),
    ("log1p", Elementary(Function::Log1p)),
    ("log1mexp", Formula("log(-expm1(-z))")),
    ("logit", Formula("log(z) - log1p(-z)")),
    ("sin", Elementary(Function::Sin)),
    ("cos", Elementary(Function::Cos)),
    ("tan", Formula("sin(z)/cos(z)")),
    ("sinc", Elementary(Function::Sinc)),
    ("asin", Formula("2*atan(z/(1 + sqrt(1 - z^2)))")),
    ("acos", Formula("pi/2 - asin(z)")),
    ("atan", Elementary(Function::Atan)),
    ("sinh", Formula("(expm1(z) - expm1(-z))/2")),
    ("cosh", Formula("(exp(z) + exp(-z))/2")),
    ("asinh", Elementary(Function::Asinh)),
    ("acosh", Formula("2*asinh(sqrt((z - 1)/2))")),
    ("atanh", Formula("(log1p(z) - log1p(-z))/2")),
    ("erf", Elementary(Function::Erf)),
    ("erfc", Formula("2*normal_cdf(-sqrt(2)*z)")),
    ("normal_cdf", Elementary(Function::Normal)),
    ("hermite", Meaning::Hermite),
    ("faddeeva", Meaning::Faddeeva),
    ("spline", Meaning::Spline(spline::parse_uniform_knots, spline::UNIFORM_KNOTS_ERROR)),
    ("bspline", Meaning::Spline(spline::parse_explicit_knots, spline::EXPLICIT_KNOTS_ERROR)),
    ("max", Meaning::Extreme(Op::Max)),
    ("min", Meaning::Extreme(Op::Min)),
];

/// Normalizes `name`, so that `LeakyReLU` equals `leaky_relu`, and NumPy's `arctan` equals `atan`.
pub(crate) fn normalize_name(name: &str) -> String {
    let key = name.to_lowercase().replace('_', "");
    key.strip_prefix("arc").map_or(key.clone(), |rest| format!("a{rest}"))
}

pub(super) fn look_up_function(name: &str) -> Result<&'static Meaning, String> {
    let exact_match = FUNCTIONS.iter().find(|(known, _)| *known == name);
    let entry =
        exact_match.or_else(|| FUNCTIONS.iter().find(|(known, _)| normalize_name(known) == normalize_name(name)));
    entry
        .map(|(_, meaning)| meaning)
        .ok_or_else(|| format!("unknown name `{name}`; {}", build_hint(&normalize_name(name))))
}

fn build_hint(typed: &str) -> String {
    const SUM_HINT: &str = "curves are added with a semicolon, as in `gaussian; line`";
    let names = || FUNCTIONS.iter().map(|(name, _)| *name).chain(CURVES.iter().map(|curve| curve.name));
    match typed {
        "e" => "write `exp(…)` for a power of e".into(),
        "gauss" | "gaussian" | "normal" | "peak" => {
            format!("a Gaussian peak is the curve `gaussian`, or in a formula `exp(-z^2)`; {SUM_HINT}")
        }
        "lorentz" | "lorentzian" | "cauchy" => {
            format!("a Lorentzian peak is the curve `lorentzian`, or in a formula `1/(1+z^2)`; {SUM_HINT}")
        }
        "ic50" | "ec50" | "doseresponse" | "fourpl" | "ll4" => "a dose-response curve is `hill`".into(),
        "logistic" | "expit" => "the logistic function is `sigmoid`".into(),
        "linear" | "none" => "a linear model is `identity`".into(),
        "glu" | "geglu" | "swiglu" | "softmax" | "softmin" | "logsoftmax" | "maxout" => {
            "that is a function of several numbers, and a neuron has one".into()
        }
        _ if typed.chars().count() == 1 => "the variable is `z`, and a parameter must be declared".into(),
        _ if NamedCurve::find(typed).is_some() => format!("a named curve cannot be part of a formula; {SUM_HINT}"),
        _ => match names().find(|name| is_typo_of(typed, &normalize_name(name))) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the names are {}", Vec::from_iter(names()).join(", ")),
        },
    }
}

/// Whether `typed` is a typo of `name`. One different letter in a short name, as in `telu` or `erfi`, is another
/// function.
fn is_typo_of(typed: &str, name: &str) -> bool {
    const MIN_LONG_NAME: usize = 7;
    let unique_letters = |text: &str| {
        let mut letters: Vec<char> = text.chars().collect();
        letters.sort_unstable();
        letters.dedup();
        letters
    };
    let has_same_ends = typed.chars().next() == name.chars().next() && typed.chars().last() == name.chars().last();
    let is_swapped_or_doubled =
        unique_letters(typed) == unique_letters(name) && typed.chars().next() == name.chars().next();
    let is_in_the_middle = has_same_ends && (typed.len() < name.len() || name.len() >= MIN_LONG_NAME);
    strsim::damerau_levenshtein(typed, name) == 1 && (is_swapped_or_doubled || is_in_the_middle)
}
