//! Numbers for reading.

/// Six significant digits.
pub(crate) fn number(value: f64) -> String {
    shown(value, 6)
}

/// Three significant digits.
pub(crate) fn rough(value: f64) -> String {
    shown(value, 3)
}

fn shown(value: f64, count: usize) -> String {
    if value.is_nan() { "none".into() } else { oneuron::wording::digits(value, count) }
}

pub(crate) fn optional(value: Option<f64>) -> String {
    value.map_or("none".into(), number)
}

pub(crate) fn listed(values: &[f64]) -> String {
    if values.is_empty() { "none".into() } else { values.iter().copied().map(number).collect::<Vec<_>>().join(", ") }
}
