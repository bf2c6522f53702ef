//! Formatting helpers for user-facing messages.

/// `value` to `count` significant digits, with no sign on zero.
pub fn digits(value: f64, count: usize) -> String {
    format!("{:.count$}", gpoint::GPoint(value + 0.0))
}

/// `text` with terminal control characters and invalid XML characters escaped. Line breaks become spaces.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' | '\n' | '\r' => escaped.push(' '),
            // The first two ranges are bidirectional text controls.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                escaped.extend(character.escape_unicode());
            }
            _ if character.is_control() => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// "; did you mean `name`?" for the known name nearest to a mistyped one, or nothing if none is near.
pub fn suggestion<'a>(input: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let input = input.to_lowercase();
    let compute_similarity = |name: &str| {
        let name = name.to_lowercase();
        (strsim::normalized_damerau_levenshtein(&input, &name), strsim::jaro_winkler(&input, &name))
    };
    let candidates =
        known.into_iter().map(|name| (compute_similarity(name), name)).filter(|((edits, _), _)| *edits >= 0.5);
    candidates
        .reduce(|best, other| if other.0 > best.0 { other } else { best })
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}

/// `names`, each in backticks. Only the first 12 are listed.
pub fn quoted(names: &[impl std::fmt::Display]) -> String {
    const MAX_LISTED_NAMES: usize = 12;
    let shown: Vec<String> = names.iter().take(MAX_LISTED_NAMES).map(|name| format!("`{name}`")).collect();
    match names.len().saturating_sub(MAX_LISTED_NAMES) {
        0 => shown.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
    }
}
