//! Converts between Java's `DateTimeFormatter` patterns and strftime formats.

/// Java pattern letters and their strftime directives. For a directive, the first entry is exported.
const DIRECTIVES: &[(&str, &str)] = &[
    ("yyyy", "%Y"),
    ("uuuu", "%Y"),
    ("MM", "%m"),
    ("M", "%m"),
    ("MMM", "%b"),
    ("MMMM", "%B"),
    ("dd", "%d"),
    ("d", "%d"),
    ("DDD", "%j"),
    ("EEE", "%a"),
    ("E", "%a"),
    ("EEEE", "%A"),
    ("HH", "%H"),
    ("H", "%H"),
    ("hh", "%I"),
    ("h", "%I"),
    ("mm", "%M"),
    ("m", "%M"),
    ("ss", "%S"),
    ("s", "%S"),
    ("a", "%p"),
    ("SSS", "%f"),
    ("S", "%f"),
    ("SS", "%f"),
    ("SSSSSS", "%f"),
    ("SSSSSSSSS", "%f"),
    ("XXX", "%:z"),
    ("xxx", "%:z"),
    ("ZZZZZ", "%:z"),
    ("Z", "%z"),
    ("ZZ", "%z"),
    ("ZZZ", "%z"),
    ("XX", "%z"),
    ("xx", "%z"),
    ("X", "%z"),
];

/// Returns whether `character` has a meaning in a Java pattern unless it is quoted.
fn is_reserved(character: char) -> bool {
    character.is_ascii_alphabetic() || "[]{}#".contains(character)
}

/// Returns the strftime formats that `pattern` accepts. The error is the letters that have no directive.
pub(super) fn convert_to_strftime(pattern: &str) -> Result<Vec<String>, String> {
    let mut format = String::new();
    for (index, segment) in pattern.split('\'').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            let literal = if segment.is_empty() { "'" } else { segment };
            format.push_str(&literal.replace('%', "%%"));
            continue;
        }

        let characters: Vec<char> = segment.chars().collect();
        for run in characters.chunk_by(char::eq).map(String::from_iter) {
            match DIRECTIVES.iter().find(|(letters, _)| *letters == run) {
                Some((_, directive)) => format.push_str(directive),
                None if run.starts_with(is_reserved) => return Err(run),
                None => format.push_str(&run.replace('%', "%%")),
            }
        }
    }

    // The standard's examples write `+10:00` under `Z`, so an offset's colon is optional.
    let without_colon = format.replace("%:z", "%z");
    let with_colon = without_colon.replace("%z", "%:z");
    Ok(if with_colon == without_colon { vec![format] } else { vec![with_colon, without_colon] })
}

/// Returns the Java pattern for the strftime `format`, or `None` if there is none.
pub(super) fn convert_to_java(format: &str) -> Option<String> {
    let mut pattern = String::new();
    let mut remaining = format;
    while !remaining.is_empty() {
        if remaining.starts_with('%') {
            let (letters, directive) =
                DIRECTIVES.iter().find(|(_, directive)| remaining.starts_with(directive))?;
            pattern.push_str(letters);
            remaining = &remaining[directive.len()..];
            continue;
        }

        let (literal, rest) = remaining.split_at(remaining.find('%').unwrap_or(remaining.len()));
        if literal.contains('\'') {
            return None;
        }
        if literal.contains(is_reserved) {
            pattern.push_str(&format!("'{literal}'"));
        } else {
            pattern.push_str(literal);
        }
        remaining = rest;
    }
    Some(pattern)
}
