//! Flattens valid JSON into a list of tokens that borrow its text.

use super::{TokenIndex, fast_path::find_special_bytes};
use crate::types::{Cell, Tag};

/// The [`Token::kind`] of a string that has escapes.
pub(super) const ESCAPED: u8 = b'\\';

/// A JSON key or value. Tokens are in document order, with each key before its value.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// The source text. A string without escapes has no quotes.
    pub(super) text: &'a str,
    /// The first byte of the value, or [`ESCAPED`].
    pub(super) kind: u8,
    /// The number of tokens in the value's subtree, itself included.
    pub(super) size: u32,
}

impl<'a> Token<'a> {
    /// Creates the token of a string or key from its decoded `text`.
    pub fn string(text: &'a str) -> Self {
        Self { text, kind: b'"', size: 1 }
    }

    /// Creates the token of a number, `true`, `false` or `null`.
    pub fn literal(text: &'a str) -> Self {
        Self { text, kind: text.bytes().next().unwrap_or(b'n'), size: 1 }
    }

    /// Creates the token of a list or object. `size` counts this token and all its descendants.
    pub fn nested(is_list: bool, size: usize) -> Self {
        Self { text: "", kind: if is_list { b'[' } else { b'{' }, size: size as u32 }
    }
}

/// Replaces `tokens` with those that `index` has for `row`, and returns whether it has any.
///
/// `text` is the batch's text.
pub fn tokenize_from_index<'a>(
    index: &TokenIndex,
    row: usize,
    text: &'a str,
    tokens: &mut Vec<Token<'a>>,
) -> bool {
    // Indexed by tag. Zero means that the kind is the value's first byte.
    const KIND_BY_TAG: [u8; 16] = {
        let mut kinds = [0; 16];
        kinds[Tag::Plain as usize] = b'"';
        kinds[Tag::Text as usize] = ESCAPED;
        kinds
    };

    tokens.clear();
    tokens.extend(index.record_tokens(row).iter().map(|&(cell, size)| {
        let text = if cell == Cell::NULL { "null" } else { cell.text(text) };
        let tag_kind = KIND_BY_TAG[cell.tag_code() as usize];
        let first_byte = text.bytes().next().unwrap_or(0);
        Token {
            text,
            kind: std::hint::select_unpredictable(tag_kind == 0, first_byte, tag_kind),
            size,
        }
    }));
    !tokens.is_empty()
}

/// Replaces `tokens` with those of `json`, which the lexer must have validated.
pub fn tokenize<'a>(json: &'a str, tokens: &mut Vec<Token<'a>>) {
    let bytes = json.as_bytes();
    let mut offset = 0;
    let mut open_index = u32::MAX;
    tokens.clear();
    while let Some(&first_byte) = bytes.get(offset) {
        let start = offset;
        offset += 1;
        match first_byte {
            b'"' => {
                let (end, has_escapes) = find_string_end(bytes, offset);
                // Also skip a colon or comma that directly follows the string.
                offset = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b':' | b',')));
                let (text, kind) = if has_escapes {
                    (&json[start..=end], ESCAPED)
                } else {
                    (&json[start + 1..end], first_byte)
                };
                tokens.push(Token { text, kind, size: 1 });
            }
            b'{' | b'[' => {
                // Until the container is closed, `size` stores the index of its parent.
                let parent_index = std::mem::replace(&mut open_index, tokens.len() as u32);
                tokens.push(Token { text: &json[start..], kind: first_byte, size: parent_index });
            }
            b'}' | b']' => {
                let size = tokens.len() as u32 - open_index;
                let token = &mut tokens[open_index as usize];
                token.text = &token.text[..token.text.len() - (json.len() - offset)];
                open_index = std::mem::replace(&mut token.size, size);
            }
            b',' | b':' | ..=b' ' => {}
            _ => {
                offset += bytes[offset..]
                    .iter()
                    .take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' '))
                    .count();
                tokens.push(Token { text: &json[start..offset], kind: first_byte, size: 1 });
            }
        }
    }
}

/// Returns the offset of the closing quote at or after `offset`, and whether an escape precedes it.
#[inline(always)]
fn find_string_end(bytes: &[u8], mut offset: usize) -> (usize, bool) {
    let mut has_escapes = false;
    loop {
        if let Some(block) = bytes[offset..].first_chunk() {
            offset += (find_special_bytes(block) | 1 << 15).trailing_zeros() as usize;
        }
        match bytes[offset] {
            b'"' => return (offset, has_escapes),
            b'\\' => {
                offset += 2;
                has_escapes = true;
            }
            _ => offset += 1,
        }
    }
}
