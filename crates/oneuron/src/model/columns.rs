//! The column metadata that a model stores, so that other tables are parsed in the same way.

use chrono::{NaiveDateTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

/// A column of labels, which has an indicator for each level but the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Category {
    /// The column's name.
    pub column: String,
    /// Its labels. The first is the reference, and has no indicator.
    pub levels: Vec<String>,
}

impl Category {
    /// The names of its features.
    pub fn indicators(&self) -> impl Iterator<Item = String> {
        self.levels.iter().skip(1).map(|level| format!("{}={level}", self.column))
    }
}

/// How a column of dates or durations becomes numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "unit", rename_all = "snake_case")]
pub enum Clock {
    /// Dates count in days.
    Days {
        /// The date that is 0. One with a time zone is in UTC.
        origin: NaiveDateTime,
    },
    /// Durations and times of day count in hours.
    Hours,
}

impl Clock {
    /// The name of its unit.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Days { .. } => "days",
            Self::Hours => "hours",
        }
    }

    /// Converts `seconds`, a duration or a Unix timestamp, to this clock's unit.
    pub fn number(self, seconds: f64) -> f64 {
        match self {
            Self::Days { origin } => (seconds - origin.and_utc().timestamp() as f64) / SECONDS_PER_DAY,
            Self::Hours => seconds / 3600.0,
        }
    }

    /// Formats `number` as a date, with its time of day unless that is midnight.
    pub fn date(self, number: f64) -> Option<String> {
        let Self::Days { origin } = self else { return None };
        let elapsed = TimeDelta::try_seconds((number * SECONDS_PER_DAY).round() as i64)?;
        let date = origin.checked_add_signed(elapsed)?;
        let format = match (date.num_seconds_from_midnight(), date.second()) {
            (0, _) => "%F",
            (_, 0) => "%F %R",
            _ => "%F %T",
        };
        Some(date.format(format).to_string())
    }
}

const SECONDS_PER_DAY: f64 = 86_400.0;

impl std::fmt::Display for Clock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.date(0.0) {
            Some(origin) => write!(formatter, "{} since {origin}", self.unit()),
            None => write!(formatter, "{}", self.unit()),
        }
    }
}

/// The positions of the inputs in a table without column names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Positions {
    /// The number of columns in that table.
    pub width: usize,
    /// The zero-based column indices of `x0`, `x1` and so on.
    pub inputs: Vec<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_converts_between_dates_and_day_offsets() {
        let clock = Clock::Days { origin: "2023-01-01T00:00:00".parse().unwrap() };
        assert_eq!(clock.number(1_688_169_600.0), 181.0);
        assert_eq!(clock.date(181.0).unwrap(), "2023-07-01");
        assert_eq!(clock.date(-0.25).unwrap(), "2022-12-31 18:00");
        assert_eq!(clock.date(1e300), None);
        assert_eq!(clock.to_string(), "days since 2023-01-01");
        assert_eq!(Clock::Hours.number(5400.0), 1.5);
    }
}
