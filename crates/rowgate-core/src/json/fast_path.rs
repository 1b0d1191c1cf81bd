//! A SIMD fast path for well-formed JSON, which scans 16 bytes at a time.
//!
//! Each function returns `None` on invalid or uncommon input. The lexer then parses the same record
//! with `jiter`, and only that slow path reports errors.

use jiter::Jiter;
use wide::u8x16;

use crate::{
    limits,
    types::{Cell, Tag, number::is_json_number},
};

/// The maximum key count of a nested object in the fast path, which finds duplicates by linear search.
const MAX_NESTED_KEYS: usize = 64;

/// Returns a bit mask of the quotes, backslashes and control characters in `block`.
#[inline(always)]
pub fn find_special_bytes(block: &[u8; 16]) -> u32 {
    let bytes = u8x16::from_array(*block);
    let control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (control | bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
}

/// The bytes of a key of up to 16 bytes, or a hash of the first and last 16 bytes of a longer one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyFingerprint {
    bytes: u128,
    /// The length of the key in bytes.
    pub length: usize,
}

impl KeyFingerprint {
    /// A sentinel that equals the fingerprint of no key.
    pub const NONE: Self = Self { bytes: 1, length: 0 };

    /// Returns the key's index in a cache of `2^bits` entries.
    #[inline(always)]
    pub fn cache_index(self, bits: u32) -> usize {
        let hash = (self.bytes as u64 ^ ((self.bytes >> 64) as u64).rotate_left(29))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - bits)) as usize
    }

    /// Returns whether the fingerprint contains the entire key, so that it cannot collide.
    pub fn is_exact(self) -> bool {
        self.length <= 16
    }
}

/// The mask at index `n` selects the low `n` bytes.
const PREFIX_MASKS: [u128; 17] = {
    let mut masks = [u128::MAX; 17];
    let mut byte_count = 0;
    while byte_count < 16 {
        masks[byte_count] = (1 << (8 * byte_count)) - 1;
        byte_count += 1;
    }
    masks
};

/// A read position in one JSON value.
pub struct Cursor<'t> {
    /// The text of the entire batch, because a 16-byte load may extend past the value.
    pub bytes: &'t [u8],
    /// The offset of the next byte.
    pub offset: usize,
    /// The offset at which the value ends.
    pub end: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    fn get_block(&self, offset: usize) -> Option<&[u8; 16]> {
        self.bytes.get(offset..offset + 16)?.first_chunk()
    }

    /// Skips whitespace and returns the next byte. The common single space is skipped without a branch.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        self.offset += usize::from(*self.bytes.get(self.offset)? == b' ');
        loop {
            match *self.bytes.get(self.offset)? {
                byte if byte > b' ' => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' if self.offset < self.end => self.offset += 1,
                _ => return None,
            }
        }
    }

    /// Consumes the next non-whitespace byte if it is `expected`, and returns whether it was.
    #[inline(always)]
    pub fn consume_byte(&mut self, expected: u8) -> Option<bool> {
        let is_match = self.bytes.get(self.offset) == Some(&expected) || self.peek()? == expected;
        self.offset += usize::from(is_match);
        Some(is_match)
    }

    /// Consumes the byte after a member or item. Returns true for a comma and false for `closing_byte`.
    #[inline(always)]
    pub fn consume_separator(&mut self, closing_byte: u8) -> Option<bool> {
        let mut byte = *self.bytes.get(self.offset)?;
        if byte <= b' ' {
            byte = self.peek()?;
        }
        self.offset += 1;
        (byte == b',' || byte == closing_byte).then_some(byte == b',')
    }

    /// Returns the offset of the first quote, backslash or control character at or after `offset`.
    #[inline(always)]
    fn find_special_byte(&self, mut offset: usize) -> Option<usize> {
        loop {
            match find_special_bytes(self.get_block(offset)?) {
                0 => offset += 16,
                mask => return Some(offset + mask.trailing_zeros() as usize),
            }
        }
    }

    /// Returns the offset of the closing quote of the string at the cursor, if it has no escapes.
    #[inline(always)]
    fn find_plain_string_end(&self) -> Option<usize> {
        self.find_special_byte(self.offset + 1).filter(|end| self.bytes[*end] == b'"')
    }

    /// Decodes the string at the cursor into `out`, and returns the offset after its closing quote.
    ///
    /// `text` is the batch's text. Surrogate pairs take the slow path.
    pub fn unescape_string(&self, text: &str, out: &mut String) -> Option<usize> {
        if *self.bytes.get(self.offset)? != b'"' {
            return None;
        }

        let mut offset = self.offset + 1;
        loop {
            let special_offset =
                self.find_special_byte(offset).filter(|offset| *offset < self.end)?;
            out.push_str(text.get(offset..special_offset)?);
            offset = special_offset + 2;
            out.push(match self.bytes[special_offset..] {
                [b'"', ..] => return Some(special_offset + 1),
                [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => char::from(byte),
                [b'\\', b'n', ..] => '\n',
                [b'\\', b'r', ..] => '\r',
                [b'\\', b't', ..] => '\t',
                [b'\\', b'u', a, b, c, d, ..] => {
                    offset += 4;
                    let append_digit =
                        |code, digit: u8| Some(code << 4 | char::from(digit).to_digit(16)?);
                    char::from_u32([a, b, c, d].into_iter().try_fold(0, append_digit)?)?
                }
                _ => return None,
            });
        }
    }

    /// Consumes a key and its colon. Returns the offset of the key's first byte and its fingerprint.
    #[inline(always)]
    pub fn read_key(&mut self) -> Option<(usize, KeyFingerprint)> {
        if self.peek()? != b'"' {
            return None;
        }
        let start = self.offset + 1;
        let end = self.find_plain_string_end()?;

        let length = end - start;
        let first_block = u128::from_le_bytes(*self.get_block(start)?);
        let bytes = match PREFIX_MASKS.get(length) {
            Some(mask) => first_block & mask,
            None => first_block ^ u128::from_le_bytes(*self.get_block(end - 16)?).rotate_left(13),
        };

        self.offset = end + 1;
        self.consume_byte(b':')?.then_some((start, KeyFingerprint { bytes, length }))
    }

    /// Consumes a number, boolean, null or string without escapes. `first_byte` is the byte at the cursor.
    #[inline(always)]
    pub fn read_scalar(&mut self, first_byte: u8) -> Option<Cell> {
        let start = self.offset;
        if first_byte == b'"' {
            self.offset = self.find_plain_string_end()? + 1;
            return Some(Cell::new(Tag::Plain, start + 1..self.offset - 1));
        }

        let (length, tag) = match self.get_block(start)? {
            block @ [b'0'..=b'9' | b'-', ..] => {
                (measure_short_number(block).or_else(|| self.measure_long_number())?, Tag::Number)
            }
            [b't', b'r', b'u', b'e', ..] => (4, Tag::Bool),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Tag::Bool),
            [b'n', b'u', b'l', b'l', ..] => {
                self.offset += 4;
                return Some(Cell::NULL);
            }
            _ => return None,
        };
        self.offset += length;
        Some(Cell::new(tag, start..self.offset))
    }

    /// Returns the length of the number at the cursor, if it is below 100 bytes.
    fn measure_long_number(&self) -> Option<usize> {
        let rest = &self.bytes[self.offset..];
        let length = rest
            .iter()
            .position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))?;
        (length < 100 && is_json_number(&rest[..length])).then_some(length)
    }

    /// Consumes the object or list that starts with `opening_byte` at nesting level `depth`.
    ///
    /// `keys` is the stack of keys of the enclosing objects. Returns `None` on a duplicate key.
    pub fn skip_nested(
        &mut self,
        opening_byte: u8,
        depth: usize,
        keys: &mut Vec<KeyFingerprint>,
        recorder: &mut impl TokenRecorder,
    ) -> Option<()> {
        if depth >= limits::MAX_NESTING_DEPTH {
            return None;
        }
        // A local copy of the cursor stays in registers.
        let mut cursor = Self { ..*self };
        // In ASCII, both closing brackets are 2 above their opening bracket.
        let closing_byte = opening_byte + 2;
        let first_key_index = keys.len();
        let token_index = recorder.add_token(Cell::MISSING);

        cursor.offset += 1;
        let mut has_next = !cursor.consume_byte(closing_byte)?;
        while has_next {
            if opening_byte == b'{' {
                let (start, key) = cursor.read_key()?;
                if keys.len() - first_key_index >= MAX_NESTED_KEYS
                    || keys[first_key_index..].contains(&key)
                {
                    return None;
                }
                keys.push(key);
                recorder.add_token(Cell::new(Tag::Plain, start..start + key.length));
            }

            let first_byte = cursor.peek()?;
            if matches!(first_byte, b'{' | b'[') {
                let mut child_cursor = Self { ..cursor };
                child_cursor.skip_nested(first_byte, depth + 1, keys, recorder)?;
                cursor.offset = child_cursor.offset;
            } else {
                let cell = match cursor.read_scalar(first_byte) {
                    Some(cell) => cell,
                    None => {
                        let start = cursor.offset;
                        cursor.offset +=
                            measure_escaped_string(cursor.bytes.get(start..cursor.end)?)?;
                        Cell::new(Tag::Text, start..cursor.offset)
                    }
                };
                recorder.add_token(cell);
            }
            has_next = cursor.consume_separator(closing_byte)?;
        }

        keys.truncate(first_key_index);
        let tag = if opening_byte == b'{' { Tag::Object } else { Tag::List };
        recorder.close_token(token_index, Cell::new(tag, self.offset..cursor.offset));
        self.offset = cursor.offset;
        Some(())
    }
}

/// Returns the length, with its quotes, of the JSON string at the start of `bytes`.
fn measure_escaped_string(bytes: &[u8]) -> Option<usize> {
    let mut jiter = Jiter::new(bytes);
    jiter.next_bytes().ok()?;
    Some(jiter.current_index())
}

/// Receives each key and value in document order. A string with escapes keeps them and its quotes.
pub trait TokenRecorder {
    /// Records `cell`, and returns its index.
    fn add_token(&mut self, _cell: Cell) -> usize {
        0
    }

    /// Replaces the placeholder at `index` with the `cell` of the completed object or list.
    fn close_token(&mut self, _index: usize, _cell: Cell) {}
}

impl TokenRecorder for () {}

/// Returns the length of an unsigned number with no exponent that ends within `block`.
#[inline(always)]
fn measure_short_number(block: &[u8; 16]) -> Option<usize> {
    let bytes = u8x16::from_array(*block);
    let values = bytes - u8x16::splat(b'0');
    let digit_mask = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask();
    let point_mask = bytes.simd_eq(u8x16::splat(b'.')).to_bitmask();
    let integer_length = digit_mask.trailing_ones();
    let length = (digit_mask | point_mask).trailing_ones();
    let point_mask = point_mask & ((1 << length) - 1);

    // Require no leading zero, at most one point, and a digit after the point.
    let is_well_formed = (integer_length == 1 || integer_length > 1 && block[0] != b'0')
        & (point_mask & point_mask.wrapping_sub(1) == 0)
        & (integer_length + 1 != length);
    (is_well_formed && *block.get(length as usize)? | 0x20 != b'e').then_some(length as usize)
}
