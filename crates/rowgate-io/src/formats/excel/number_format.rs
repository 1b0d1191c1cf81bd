//! The parts of a cell's number format that affect its value.

/// The category of a number format.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum NumberFormat {
    #[default]
    General,
    DateTime,
    Duration,
    Text,
    /// A pattern of zeros with optional separators, such as `00000` or `000-00-0000`.
    ZeroPadded(String),
}

impl NumberFormat {
    /// Returns the built-in format with this `numFmtId` (ECMA-376 part 1, section 18.8.30).
    pub fn from_id(id: u32) -> Self {
        match id {
            14..=22 | 27..=36 | 45 | 47 | 50..=58 => Self::DateTime,
            46 => Self::Duration,
            49 => Self::Text,
            _ => Self::General,
        }
    }

    /// Classifies a custom format by its first section, which is the one for positive numbers.
    pub fn from_code(code: &str) -> Self {
        let mut tokens = String::new();
        let mut tokens_and_literals = String::new();
        let mut characters = code.chars();
        while let Some(character) = characters.next() {
            match character {
                ';' => break,
                '"' => {
                    tokens_and_literals.extend(characters.by_ref().take_while(|next| *next != '"'))
                }
                '\\' => tokens_and_literals.extend(characters.next()),
                // The next character only sets a padding width or a fill character.
                '_' | '*' => _ = characters.next(),
                '[' => {
                    let bracketed: String =
                        characters.by_ref().take_while(|next| *next != ']').collect();
                    if is_elapsed_time(&bracketed.to_ascii_lowercase()) {
                        return Self::Duration;
                    }
                }
                _ => {
                    tokens.push(character.to_ascii_lowercase());
                    tokens_and_literals.push(character);
                }
            }
        }

        let zero_count = tokens.matches('0').count();
        let is_padding = zero_count > 1
            && tokens_and_literals.matches('0').count() == zero_count
            && tokens_and_literals.chars().all(|token| matches!(token, '0' | '-' | ' '));
        if is_padding {
            Self::ZeroPadded(tokens_and_literals.trim().to_owned())
        } else if tokens == "@" {
            Self::Text
        } else if tokens.contains(['d', 'm', 'y', 'h', 's']) || tokens.contains("aaa") {
            Self::DateTime
        } else {
            Self::General
        }
    }
}

/// Returns whether the bracketed `text` is an elapsed-time token, such as `h` or `mm`.
fn is_elapsed_time(text: &str) -> bool {
    !text.is_empty() && ['h', 'm', 's'].iter().any(|unit| text.chars().all(|token| token == *unit))
}

/// Formats `digits` with the `pattern` of [`NumberFormat::ZeroPadded`], aligned to the right.
pub fn apply_padding(pattern: &str, digits: &str) -> String {
    let mut digits = digits.chars().rev();
    let mut reversed: Vec<char> = pattern
        .chars()
        .rev()
        .map(|token| if token == '0' { digits.next().unwrap_or('0') } else { token })
        .collect();
    reversed.extend(digits);
    reversed.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::{NumberFormat::*, *};

    #[test]
    fn classifies_format_codes() {
        let cases = [
            ("General", General),
            ("0", General),
            ("0.00E+00", General),
            ("#,##0\" days\"", General),
            ("[Red]0.00;dd", General),
            ("0.0\\ \\m_s", General),
            ("[$-409]d-mmm-yy;@", DateTime),
            ("YYYY\\-MM\\-DD", DateTime),
            ("[h]:mm", Duration),
            ("@", Text),
            ("00000", ZeroPadded("00000".to_owned())),
            ("000\\-00\"-\"0000", ZeroPadded("000-00-0000".to_owned())),
        ];
        for (code, expected) in cases {
            assert_eq!(NumberFormat::from_code(code), expected, "{code}");
        }
    }

    #[test]
    fn pads_from_the_right() {
        assert_eq!(apply_padding("00000", "2134"), "02134");
        assert_eq!(apply_padding("000-00", "2134"), "021-34");
        assert_eq!(apply_padding("00", "2134"), "2134");
    }
}
