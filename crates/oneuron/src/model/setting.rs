//! User constraints on one parameter.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Settings, each under the name of its parameter.
pub type Parameters = BTreeMap<String, Setting>;

/// A parameter's constraint. Parses from a number, `LOW:HIGH` with either bound optional, `free`, or a name.
///
/// ```
/// use oneuron::model::Setting;
///
/// assert_eq!("0:".parse(), Ok(Setting::Between(Some(0.0), None)));
/// assert_eq!("sigma_1".parse(), Ok(Setting::Tied("sigma_1".into())));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SerializedSetting", into = "SerializedSetting")]
#[non_exhaustive]
pub enum Setting {
    /// It has this value.
    Fixed(f64),
    /// It lies between these optional bounds.
    Between(Option<f64>, Option<f64>),
    /// It is fitted, even if it is fixed by default.
    Free,
    /// It equals the parameter of this name.
    Tied(String),
}

/// A setting that cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is no setting; give a number, LOW:HIGH, free, or another parameter's name")]
pub struct SettingError(String);

impl FromStr for Setting {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let text = text.trim();
        let parse_error = || SettingError(text.into());
        if let Some((low, high)) = text.split_once(':') {
            let parse_bound =
                |bound: &str| (!bound.is_empty()).then(|| bound.parse()).transpose().map_err(|_| parse_error());
            return Ok(Self::from_bounds(parse_bound(low.trim())?, parse_bound(high.trim())?));
        }
        match text {
            "" => Err(parse_error()),
            "free" => Ok(Self::Free),
            _ => Ok(text.parse().map_or_else(|_| Self::Tied(text.into()), Self::Fixed)),
        }
    }
}

impl Setting {
    /// An infinite bound becomes `None`.
    fn from_bounds(low: Option<f64>, high: Option<f64>) -> Self {
        Self::Between(low.filter(|&low| low != f64::NEG_INFINITY), high.filter(|&high| high != f64::INFINITY))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_bound = |bound: &Option<f64>| bound.map_or_default(|bound| bound.to_string());
        match self {
            Self::Fixed(value) => write!(formatter, "{value}"),
            Self::Between(low, high) => write!(formatter, "{}:{}", format_bound(low), format_bound(high)),
            Self::Free => write!(formatter, "free"),
            Self::Tied(name) => write!(formatter, "{name}"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a setting is a number, a pair (low, high), 'free', or another parameter's name")]
enum SerializedSetting {
    Number(f64),
    Text(String),
    Bounds(Option<f64>, Option<f64>),
}

impl TryFrom<SerializedSetting> for Setting {
    type Error = SettingError;

    fn try_from(serialized: SerializedSetting) -> Result<Self, SettingError> {
        match serialized {
            SerializedSetting::Number(value) => Ok(Self::Fixed(value)),
            SerializedSetting::Text(text) => text.parse(),
            SerializedSetting::Bounds(low, high) => Ok(Self::from_bounds(low, high)),
        }
    }
}

impl From<Setting> for SerializedSetting {
    fn from(setting: Setting) -> Self {
        match setting {
            Setting::Fixed(value) => Self::Number(value),
            Setting::Between(low, high) => Self::Bounds(low, high),
            Setting::Free | Setting::Tied(_) => Self::Text(setting.to_string()),
        }
    }
}
