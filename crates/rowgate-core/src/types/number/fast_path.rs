//! Fast parsers for short numbers in JSON syntax, using SWAR (SIMD within a register).

use super::POWERS_OF_TEN;

/// A word with 1 in each byte. Multiplying a byte by it broadcasts the byte.
const BROADCAST: u64 = 0x0101_0101_0101_0101;

/// Parses a JSON number with no exponent and at most 18 bytes after its sign.
///
/// Returns the unscaled value and the scale.
#[inline(always)]
pub fn parse_small_decimal(bytes: &[u8]) -> Option<(i64, usize)> {
    let unsigned = bytes.strip_prefix(b"-").unwrap_or(bytes);
    let (magnitude, scale) = if (1..=8).contains(&unsigned.len()) {
        parse_digits_swar(unsigned)?
    } else {
        parse_digits_scalar(unsigned)?
    };
    Some((if unsigned.len() < bytes.len() { -magnitude } else { magnitude }, scale))
}

/// Parses what [`parse_small_decimal`] accepts, if the unscaled magnitude is below `2^53`.
///
/// Both operands of the division are exact floats, so the result is correctly rounded.
#[inline(always)]
pub fn parse_float_fast_path(bytes: &[u8]) -> Option<f64> {
    let (unscaled, scale) =
        parse_small_decimal(bytes).filter(|(unscaled, _)| unscaled.abs() < 1 << 53)?;
    Some(unscaled as f64 / POWERS_OF_TEN[scale] as i64 as f64)
}

/// Loads up to 8 `bytes` as a little-endian word, without a length-dependent loop.
#[inline(always)]
pub fn load_word(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(low), Some(high)) => {
            u64::from(u32::from_le_bytes(*low))
                | u64::from(u32::from_le_bytes(*high)) << (8 * (length - 4))
        }
        _ if length == 0 => 0,
        _ => [0, length / 2, length - 1]
            .into_iter()
            .fold(0, |word, index| word | u64::from(bytes[index]) << (8 * index)),
    }
}

/// Returns a word with the top bit set in each byte where `values` is above 9.
#[inline(always)]
pub fn find_non_digits(values: u64) -> u64 {
    (((values & (0x7f * BROADCAST)) + 0x76 * BROADCAST) | values) & (0x80 * BROADCAST)
}

/// Parses an unsigned number of 1 to 8 `bytes`.
#[inline(always)]
fn parse_digits_swar(bytes: &[u8]) -> Option<(i64, usize)> {
    let padding_bits = 8 * (8 - bytes.len());
    let mut values = (load_word(bytes) ^ (0x30 * BROADCAST)) << padding_bits;
    let non_digits = find_non_digits(values);

    let mut scale = 0;
    if non_digits != 0 {
        // The only valid non-digit is one decimal point that is neither first nor last.
        let point_shift = non_digits.trailing_zeros() as usize - 7;
        if !non_digits.is_power_of_two()
            || (values >> point_shift) as u8 != b'.' ^ 0x30
            || point_shift == padding_bits
            || point_shift == 56
        {
            return None;
        }
        // Shift the integer digits over the point.
        let integer_mask = (1 << point_shift) - 1;
        values = (values & integer_mask) << 8 | values & !integer_mask << 8;
        scale = 7 - point_shift / 8;
    }

    // JSON forbids a leading zero before another integer digit.
    if (bytes[0] == b'0') & (bytes.len() - scale - usize::from(scale > 0) > 1) {
        return None;
    }

    let pairs = (values * 10 + (values >> 8)) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((((quads & 0xffff) * 10_000 + (quads >> 32)) as i64, scale))
}

/// Parses an unsigned number of up to 18 `bytes`, one byte at a time.
fn parse_digits_scalar(bytes: &[u8]) -> Option<(i64, usize)> {
    if bytes.len() > 18 || !matches!(bytes, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]) {
        return None;
    }

    let mut unscaled = 0;
    let mut scale = 0;
    for (index, byte) in bytes.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => unscaled = unscaled * 10 + i64::from(digit),
            _ if *byte == b'.' && scale == 0 && index + 1 < bytes.len() => {
                scale = bytes.len() - index - 1;
            }
            _ => return None,
        }
    }
    Some((unscaled, scale))
}
