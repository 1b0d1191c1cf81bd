//! Helpers for UTF-8 text and packed byte strings.

use std::ops::RangeInclusive;

/// Returns whether the character count of the UTF-8 `text` is in `allowed`.
///
/// A character has 1 to 4 bytes, so the byte length usually decides without a scan.
#[inline]
pub(crate) fn is_length_within(text: &[u8], allowed: &RangeInclusive<usize>) -> bool {
    text.len() <= *allowed.end() && text.len().div_ceil(4) >= *allowed.start()
        || allowed.contains(&count_characters(text))
}

/// Returns the number of code points in the UTF-8 `text`.
#[inline]
pub(crate) fn count_characters(text: &[u8]) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.iter().filter(|byte| **byte & 0xc0 != 0x80).count()
    }
}

/// Splits `bytes` into the consecutive keys that end at `end_offsets`.
pub fn split_keys<'a>(bytes: &'a [u8], end_offsets: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    end_offsets.iter().scan(0, move |start, end| Some(&bytes[std::mem::replace(start, *end)..*end]))
}
