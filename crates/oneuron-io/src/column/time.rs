//! Dates and durations as people write them, in seconds.

use arrow_cast::parse::string_to_datetime;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};

use super::{Readings, number};

/// Dates whose order of day and month is certain.
const CERTAIN: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%B %d %Y",
    "%a, %d %B %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"];
/// Whole months, behind the number of their first day.
const MONTHS: [&str; 2] = ["%d %Y-%m", "%d %B %Y"];
const TIMES_OF_DAY: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// The length of `2024-01`, and that of `01.02.24`. Dots between fewer digits make the number of a version.
const SHORTEST_DATE: usize = 6;
const SHORTEST_DOTTED: usize = 8;

/// A date in the form of ISO 8601. One with a time zone is taken to UTC.
pub(crate) fn iso_date(text: &str) -> Option<f64> {
    let is_plausible = text.as_bytes().get(4) == Some(&b'-');
    is_plausible.then(|| string_to_datetime(&Utc, text.trim_suffix(" UTC")).ok()).flatten().map(seconds_of)
}

/// The date with its day first, and that with its month first.
pub(crate) fn date(text: &str) -> Readings {
    let has_year = text.bytes().filter(u8::is_ascii_digit).count() >= 3;
    let is_version = text.contains('.') && text.len() < SHORTEST_DOTTED;
    if text.len() < SHORTEST_DATE || !has_year || is_version || !text.contains(['-', '/', '.', ' ']) {
        return Readings([None; 2]);
    }
    let certain = iso_date(text).or_else(|| parsed(text, &CERTAIN)).or_else(|| month(text));
    Readings([&DAY_FIRST, &MONTH_FIRST].map(|formats| certain.or_else(|| parsed(text, formats))))
}

fn month(text: &str) -> Option<f64> {
    // `2024-1` is more likely the number of a batch.
    (text.len() > SHORTEST_DATE).then(|| parsed(&format!("1 {text}"), &MONTHS)).flatten()
}

fn parsed(text: &str, formats: &[&str]) -> Option<f64> {
    formats.iter().find_map(|format| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        let time = if rest.is_empty() { NaiveTime::MIN } else { time_of_day(rest.strip_prefix([' ', 'T', ','])?)? };
        // `%Y` would take the 24 of a short year as it stands.
        (date.year() >= 1000).then(|| seconds_of(date.and_time(time).and_utc()))
    })
}

fn time_of_day(text: &str) -> Option<NaiveTime> {
    TIMES_OF_DAY.iter().find_map(|format| NaiveTime::parse_from_str(text.trim_start(), format).ok())
}

fn seconds_of(moment: DateTime<Utc>) -> f64 {
    moment.timestamp() as f64 + f64::from(moment.timestamp_subsec_nanos()) / 1e9
}

/// The duration if it is `h:mm:ss`, and the duration if it is `h:mm` or `m:ss.f`. Where both occur, `59:30` is unsure.
///
/// Days may come first, as in `2 days 01:30:00`, and a time of day may end in AM or PM.
pub(crate) fn duration(text: &str) -> Readings {
    if !text.contains(':') {
        return Readings([None; 2]);
    }
    if text.ends_with(['M', 'm']) {
        return Readings([time_of_day(text).map(|time| (time - NaiveTime::MIN).as_seconds_f64()); 2]);
    }
    let (days, clock) = match text.split_once(" day") {
        Some((days, rest)) => (days.parse::<i32>().ok(), rest.trim_start_matches(['s', ',', ' ', '+'])),
        None => (Some(0), text),
    };
    let sign = if clock.starts_with('-') { -1.0 } else { 1.0 };
    let fields: Vec<&str> = clock.trim_prefix('-').split(':').collect();
    let is_short = fields.len() == 2;
    let unit = if is_short && !clock.contains('.') { 60.0 } else { 1.0 };
    let seconds = days.zip(sexagesimal(&fields)).map(|(days, count)| 86_400.0 * f64::from(days) + sign * unit * count);
    Readings(if is_short { [None, seconds] } else { [seconds, None] })
}

/// A date as ISO 8601 has it, to the microsecond, and without its time if that is midnight.
pub(crate) fn date_text(seconds: f64) -> String {
    let moment = DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
    moment.map_or(seconds.to_string(), |moment| moment.naive_utc().to_string().trim_suffix(" 00:00:00").into())
}

/// A duration as `h:mm:ss`, to the microsecond.
pub(crate) fn duration_text(seconds: f64) -> String {
    let sign = if seconds < 0.0 { "-" } else { "" };
    let micros = (seconds.abs() * 1e6).round() as u64;
    let whole = micros / 1_000_000;
    let fraction = format!(".{:06}", micros % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_suffix('.');
    format!("{sign}{}:{:02}:{:02}{fraction}", whole / 3600, whole / 60 % 60, whole % 60)
}

/// The value of two or three digits in base 60.
fn sexagesimal(fields: &[&str]) -> Option<f64> {
    let [first, rest @ ..] = fields else { return None };
    let mut total = f64::from(first.parse::<u32>().ok()?);
    for field in rest {
        let has_two_digits = field.bytes().take_while(u8::is_ascii_digit).count() == 2;
        total = 60.0 * total + number::plain(field.as_bytes()).filter(|&value| has_two_digits && value < 60.0)?;
    }
    (rest.len() <= 2).then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 31 January 2024.
    const DAY: f64 = 1_706_659_200.0;

    #[test]
    fn a_date_has_one_value_however_it_is_written() {
        let certain =
            ["2024-01-31", "2024/1/31", "31.01.2024", "31.01.24", "31 Jan 2024", "31-Jan-24", "January 31, 2024"];
        for text in certain {
            assert_eq!(date(text).0, [Some(DAY); 2], "{text}");
        }
        for text in ["2024-01-31T13:30:00Z", "2024-01-31 15:30:00+02:00", "2024-01-31 13:30", "31.01.2024 1:30 PM"] {
            assert_eq!(date(text).0, [Some(DAY + 48_600.0); 2], "{text}");
        }
        assert_eq!(date("31/01/2024").0, [Some(DAY), None]);
        assert_eq!(date("1/31/24").0, [None, Some(DAY)]);
        assert_eq!(date("01/02/2024").0, [Some(DAY + 86_400.0), Some(DAY - 29.0 * 86_400.0)]);
        assert_eq!(date("2024-02").0, date("Feb 2024").0);
        for word in ["1.2.10", "2024-13-01", "2024-01-31x", "10-20-30", "1000-2000", "plate 2024"] {
            assert!(!date(word).exist(), "{word}");
        }
    }

    #[test]
    fn durations_count_seconds() {
        let cases = [
            ("0:14:00", 840.0),
            ("36:00:01.5", 129_601.5),
            ("-1:00:00", -3600.0),
            ("1 day, 2:00:00", 93_600.0),
            ("-1 days +23:00:00", -3600.0),
            ("2:30 PM", 52_200.0),
        ];
        for (text, seconds) in cases {
            assert_eq!(duration(text).0[0], Some(seconds), "{text}");
        }
        assert_eq!(duration("14:30").0, [None, Some(52_200.0)]);
        assert_eq!(duration("14:30.5").0, [None, Some(870.5)]);
        assert!(["1:100", "1:2", "a:00", "1:00:00:00"].into_iter().all(|word| !duration(word).exist()));
    }
}
