//! Numbers as people write them: with either decimal mark, groups of digits, any minus sign, or a unit.

use std::borrow::Cow;

use super::Readings;

/// A finite number as a program writes it.
#[inline]
pub(crate) fn plain(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok().filter(|value: &f64| value.is_finite())
}

/// The same with a decimal comma.
pub(crate) fn plain_with_comma(cell: &[u8]) -> Option<f64> {
    let mut buffer = [0; 32];
    let swapped = buffer.get_mut(..cell.len())?;
    for (swapped, &byte) in swapped.iter_mut().zip(cell) {
        *swapped = match byte {
            b',' => b'.',
            b'.' => return None,
            other => other,
        };
    }
    plain(swapped)
}

/// The value with a decimal point, and that with a decimal comma.
pub(crate) fn readings(text: &str) -> Readings {
    if !text.contains(char::is_numeric) {
        return Readings([None; 2]);
    }
    let text = in_ascii(text);
    let (sign, size) = split_sign(&text);
    Readings([('.', ','), (',', '.')].map(|(decimal, other)| Some(sign * unsigned(size, decimal, other)?)))
}

/// The number and the unit of `12.5 kg`, `45%` or `$3.20`.
pub(crate) fn with_unit(text: &str) -> Option<(Readings, &str)> {
    let is_currency = |letter: char| "$€£¥₹".contains(letter);
    let (number, unit) = match text.find(is_currency) {
        Some(at) => {
            let symbol = text[at..].matches(is_currency).next()?;
            (Cow::from(text.replacen(symbol, "", 1)), symbol)
        }
        None => {
            let end = text.rfind(|letter: char| letter.is_ascii_digit())? + 1;
            (text[..end].into(), text[end..].trim_start())
        }
    };
    let is_unit =
        unit.starts_with(|letter: char| letter.is_alphabetic() || "%‰°℃".contains(letter) || is_currency(letter));
    let readings = readings(number.trim());
    (is_unit && readings.exist()).then_some((readings, unit))
}

fn in_ascii(text: &str) -> Cow<'_, str> {
    /// How far the full-width forms lie above ASCII.
    const FULL_WIDTH: u32 = 0xfee0;
    let ascii = |letter: char| match letter {
        '−' | '–' | '‐' => '-',
        '’' => '\'',
        '！'..='～' => char::from_u32(u32::from(letter) - FULL_WIDTH).unwrap_or(letter),
        _ if letter.is_whitespace() => ' ',
        _ => letter,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(ascii).collect() }
}

/// Accountants write a negative number in brackets, or with its sign last.
fn split_sign(text: &str) -> (f64, &str) {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix('-').or_else(|| text.strip_suffix('-')).or_else(bracketed) {
        Some(size) => (-1.0, size),
        None => (1.0, text.trim_prefix('+')),
    }
}

fn unsigned(text: &str, decimal: char, other: char) -> Option<f64> {
    if !text.starts_with(|letter: char| letter.is_ascii_digit() || letter == decimal) {
        return None;
    }
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let separator = whole.chars().find(|&letter| letter == other || letter == ' ' || letter == '\'');
    if separator.is_some_and(|separator| !is_grouped(whole, separator)) || fraction.contains(other) {
        return None;
    }
    let respelled = text.chars().filter(|&letter| Some(letter) != separator).map(|letter| match letter {
        ',' => '.',
        // Fortran's exponent.
        'D' if !fraction.is_empty() => 'e',
        _ => letter,
    });
    plain(respelled.collect::<String>().as_bytes())
}

/// Whether the digits stand in groups of three or, as in India, of two before the last three.
fn is_grouped(whole: &str, separator: char) -> bool {
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return false };
    let is_even = |size: usize| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size);
    let are_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    are_digits && !first.starts_with('0') && last.len() == 3 && (is_even(3) || separator == ',' && is_even(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_decimal_mark_gives_its_own_reading() {
        let cases = [
            ("1,279.55", [Some(1279.55), None]),
            ("1.279,55", [None, Some(1279.55)]),
            ("1 279.55", [Some(1279.55), None]),
            ("1\u{202f}279,55", [None, Some(1279.55)]),
            ("1'279", [Some(1279.0); 2]),
            ("12,34,567", [Some(1_234_567.0), None]),
            ("1.234", [Some(1.234), Some(1234.0)]),
            ("-1,234", [Some(-1234.0), Some(-1.234)]),
            ("0,234", [None, Some(0.234)]),
            ("−0.047", [Some(-0.047), None]),
            ("(2.5)", [Some(-2.5), None]),
            ("2,5-", [None, Some(-2.5)]),
            ("１２．５", [Some(12.5), None]),
            ("1,5E-3", [None, Some(0.0015)]),
            ("1.5D+03", [Some(1500.0), None]),
        ];
        for (text, wanted) in cases {
            assert_eq!(readings(text).0, wanted, "{text}");
        }
        for word in ["1,2,3", "1.2.3", "12 5", "10²", "--1", "3D1", "1e999", "inf", "18-25", "", "-"] {
            assert!(!readings(word).exist(), "{word}");
        }
    }

    #[test]
    fn a_unit_is_split_from_its_number() {
        for (text, value, unit) in [("12.5 kg", 12.5, "kg"), ("45%", 45.0, "%"), ("-$3.20", -3.2, "$")] {
            let (readings, found) = with_unit(text).unwrap();
            assert_eq!((readings.0[0], found), (Some(value), unit));
        }
        assert!(["A1", "5+", "row 3 b"].into_iter().all(|word| with_unit(word).is_none()));
    }
}
