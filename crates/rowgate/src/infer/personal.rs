//! Detects names and values that look personal. `infer` prints no value of such a field.

use super::stats::FieldStats;

/// The words that mark a field name as personal data. Two adjacent words also match when joined.
const PERSONAL_WORDS: &str = "\
    accountno accountnumber address apikey bankaccount birth birthdate birthday card cardholder cardno \
    cardnumber cc ccn creditcard cvc cvv diagnosis dob email fax iban income ip ipaddress licencenumber \
    licensenumber login mobile mrn nationalid nino pan passport passwd password phone phonenumber pin \
    postal postcode pwd salary secret socialsecurity ssn street surname taxid tel telephone token wage \
    zip zipcode";

/// The words that, before `name`, indicate the name of a person.
const PERSON_QUALIFIERS: &str = "\
    client contact customer display employee f family first fore full given holder l last legal maiden \
    member middle nick owner patient person recipient sender student user";

/// Sets `is_personal` on each field below `parent` whose name looks personal, and on its descendants.
/// Removes the fields whose name is itself a personal value, as in an object keyed by email address.
pub fn mark_personal_fields(parent: &mut FieldStats) {
    let member_count = parent.members.len();
    parent.members.retain(|name, _| !is_personal_value(name));
    parent.hidden_member_count = member_count - parent.members.len();
    for (name, member) in &mut parent.members {
        member.is_personal |= parent.is_personal || is_personal_name(name);
        mark_personal_fields(member);
    }
    if let Some(items) = &mut parent.items {
        items.is_personal |= parent.is_personal;
        mark_personal_fields(items);
    }
}

fn is_personal_name(name: &str) -> bool {
    let words = split_words(name);
    if words == ["name"] {
        return true;
    }
    let has_word = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let joined_pairs: Vec<String> = words.windows(2).map(|pair| pair.concat()).collect();
    words.iter().chain(&joined_pairs).any(|word| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let qualifier = singular.strip_suffix("name");
        has_word(PERSONAL_WORDS, word)
            || has_word(PERSONAL_WORDS, singular)
            || qualifier.is_some_and(|qualifier| has_word(PERSON_QUALIFIERS, qualifier))
    })
}

/// Splits a `name` in snake case, in camel case or with spaces into lowercase words.
fn split_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in name.chars() {
        if character.is_uppercase() && follows_lowercase {
            spaced.push(' ');
        }
        follows_lowercase = character.is_lowercase();
        spaced.push(if character.is_alphabetic() { character } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Returns whether `text` contains an email address, a card number, an IBAN, a US social security number or a
/// phone number, or is an IP address.
pub fn is_personal_value(text: &str) -> bool {
    may_be_personal(text.as_bytes()) && search_personal_value(text)
}

/// A prefilter that rules out most values from the counts of a few byte classes.
fn may_be_personal(bytes: &[u8]) -> bool {
    // The sum of the weights packs one 16-bit counter for each byte class.
    const WEIGHTS: [u64; 256] = {
        let mut weights = [0; 256];
        let mut digit = b'0';
        while digit <= b'9' {
            weights[digit as usize] = 1;
            digit += 1;
        }
        weights[b'.' as usize] = 1 << 16;
        weights[b':' as usize] = 1 << 32;
        weights[b'@' as usize] = 1 << 48;
        weights[b'+' as usize] = 1 << 48;
        weights
    };
    if bytes.len() > usize::from(u16::MAX) {
        return true;
    }
    let counts: u64 = bytes.iter().map(|byte| WEIGHTS[usize::from(*byte)]).sum();
    let [digit_count, dot_count, colon_count, sign_count] =
        [0, 16, 32, 48].map(|shift| (counts >> shift) as u16);
    let may_be_iban = digit_count >= 2 && bytes.len() >= 15;
    sign_count > 0 || digit_count >= 9 || dot_count >= 3 || colon_count >= 2 || may_be_iban
}

fn search_personal_value(text: &str) -> bool {
    let bytes = text.as_bytes();
    let mut has_ip_separator = false;
    for (index, byte) in bytes.iter().enumerate() {
        let starts_word = index == 0 || !bytes[index - 1].is_ascii_alphanumeric();
        let rest = &bytes[index..];
        let is_match = match byte {
            b'@' => index > 0 && starts_with_domain(&rest[1..]),
            b'+' => starts_word && starts_with_international_phone(&rest[1..]),
            b'(' => starts_with_pattern(rest, "(999) 999-9999"),
            b'A'..=b'Z' => starts_word && starts_with_iban(rest),
            b'0'..=b'9' if starts_word => {
                let is_fraction =
                    index > 1 && bytes[index - 1] == b'.' && bytes[index - 2].is_ascii_digit();
                !is_fraction && starts_with_card_number(rest)
                    || starts_with_pattern(rest, "999-99-9999")
                    || starts_with_pattern(rest, "999-999-9999")
            }
            b'.' | b':' => {
                has_ip_separator = true;
                false
            }
            _ => false,
        };
        if is_match {
            return true;
        }
    }
    has_ip_separator && text.parse::<std::net::IpAddr>().is_ok()
}

fn starts_with_domain(bytes: &[u8]) -> bool {
    let is_label_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'-' || **byte > 127;
    let length = bytes.iter().take_while(is_label_byte).count();
    length > 0 && matches!(bytes[length..], [b'.', next, ..] if next.is_ascii_alphanumeric())
}

fn starts_with_international_phone(bytes: &[u8]) -> bool {
    let number = bytes.iter().take_while(|byte| byte.is_ascii_digit() || b" -()".contains(byte));
    (8..=15).contains(&number.filter(|byte| byte.is_ascii_digit()).count())
}

/// In `pattern`, `9` matches any digit.
fn starts_with_pattern(bytes: &[u8], pattern: &str) -> bool {
    let is_match = |(expected, byte): (u8, &u8)| match expected {
        b'9' => byte.is_ascii_digit(),
        _ => expected == *byte,
    };
    bytes.len() >= pattern.len()
        && pattern.bytes().zip(bytes).all(is_match)
        && !bytes.get(pattern.len()).is_some_and(u8::is_ascii_alphanumeric)
}

/// Matches 13 to 19 digits, optionally grouped, with a card issuer prefix and a valid Luhn checksum.
fn starts_with_card_number(bytes: &[u8]) -> bool {
    if bytes.len() < 13 || !matches!(bytes[0], b'2'..=b'6') {
        return false;
    }
    let mut digit_count = 0;
    // The checksum if the latest digit is the last one, and if one more follows it.
    let mut checksum = 0;
    let mut shifted_checksum = 0;
    for (index, byte) in bytes.iter().enumerate() {
        if matches!(byte, b' ' | b'-') && bytes[index - 1].is_ascii_digit() {
            continue;
        }
        if !byte.is_ascii_digit() || digit_count == 19 {
            break;
        }
        let digit = u32::from(byte - b'0');
        let next_shifted_checksum = checksum + 2 * digit % 10 + digit / 5;
        checksum = shifted_checksum + digit;
        shifted_checksum = next_shifted_checksum;
        digit_count += 1;
        let ends_word = !bytes.get(index + 1).is_some_and(u8::is_ascii_alphanumeric);
        if digit_count >= 13 && ends_word && checksum.is_multiple_of(10) {
            return true;
        }
    }
    false
}

/// Matches a country code, two check digits and 11 to 30 characters with a valid mod 97 checksum.
fn starts_with_iban(bytes: &[u8]) -> bool {
    if !matches!(bytes, [_, b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..]) {
        return false;
    }
    let append_character = |remainder: u32, byte: &u8| match byte {
        b'0'..=b'9' => (remainder * 10 + u32::from(byte - b'0')) % 97,
        _ => (remainder * 100 + u32::from(byte - b'A') + 10) % 97,
    };
    let mut remainder = 0;
    let mut length = 0;
    for (index, byte) in bytes.iter().enumerate().skip(4) {
        if *byte == b' ' {
            continue;
        }
        if !(byte.is_ascii_digit() || byte.is_ascii_uppercase()) || length == 30 {
            break;
        }
        remainder = append_character(remainder, byte);
        length += 1;
        let ends_word = !bytes.get(index + 1).is_some_and(u8::is_ascii_alphanumeric);
        if length >= 11 && ends_word && bytes[..4].iter().fold(remainder, append_character) == 1 {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{is_personal_value, search_personal_value};

    const CANDIDATES: &str = "[a ]{0,2}(a@b\\.cd?|\\+[0-9 ]{7,10}|[0-9]{3}-[0-9]{2,3}-[0-9]{4}|4[0-9]{12,15}|\
        [A-Z]{2}[0-9]{2}[A-Z]{11,12}|([0-9]{1,2}\\.){2,3}[0-9]|[a-f]{4}::?[a-f]|\\(555\\) 555-555[5a])";

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3_000,
            rng_seed: RngSeed::Fixed(18),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn prefilter_has_no_false_negatives(text in CANDIDATES) {
            prop_assert_eq!(is_personal_value(&text), search_personal_value(&text));
        }
    }
}
