//! Parses dates and times from ISO 8601 or strftime patterns, and writes them as ISO 8601.

use std::fmt::Write;

use jiff::{
    civil,
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{ConversionError, LogicalType, number::find_non_digits};

/// The number of microseconds in 24 hours.
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// A local date and time with an optional offset.
///
/// The offset is stored separately because `jiff::Timestamp` ends a day before the common sentinel
/// date 9999-12-31.
#[derive(Debug, Clone, Copy, Default)]
pub struct ParsedTimestamp {
    /// Days since 1970-01-01.
    pub days: i32,
    /// Microseconds since midnight.
    pub micros: i64,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl ParsedTimestamp {
    /// Returns the explicit offset, or else that of `zone`. An ambiguous time resolves to the earlier instant.
    #[inline]
    pub fn resolve_offset(&self, zone: &TimeZone) -> Result<i32, ConversionError> {
        match self.offset {
            Some(offset) => Ok(offset),
            None => self.find_local_offset(zone),
        }
    }

    fn find_local_offset(&self, zone: &TimeZone) -> Result<i32, ConversionError> {
        if let Ok(offset) = zone.to_fixed_offset() {
            return Ok(offset.seconds());
        }

        let (year, month, day) = to_civil_date(self.days);
        let seconds = self.micros / 1_000_000;
        let hour = (seconds / 3600) as i8;
        let minute = (seconds / 60 % 60) as i8;
        let second = (seconds % 60) as i8;
        let local_time =
            civil::DateTime::new(year as i16, month as i8, day as i8, hour, minute, second, 0)
                .map_err(|_| ConversionError::OutOfRange)?;

        match zone.to_ambiguous_timestamp(local_time).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(offset.seconds()),
            AmbiguousOffset::Fold { before, .. } => Ok(before.seconds()),
            AmbiguousOffset::Gap { .. } => Err(ConversionError::NonexistentLocalTime),
        }
    }

    /// Returns microseconds since the Unix epoch. `zone` applies if there is no explicit offset.
    #[inline]
    pub fn to_utc_micros(&self, zone: &TimeZone) -> Result<i64, ConversionError> {
        let offset = i64::from(self.resolve_offset(zone)?);
        Ok(i64::from(self.days) * MICROS_PER_DAY + self.micros - offset * 1_000_000)
    }
}

/// Parses 8 ASCII `digits` as four two-digit numbers.
#[inline(always)]
fn parse_digit_pairs(digits: [u8; 8]) -> Result<[i32; 4], ConversionError> {
    let values = u64::from_le_bytes(digits) ^ u64::from_le_bytes([b'0'; 8]);
    if find_non_digits(values) != 0 {
        return Err(ConversionError::NotIso8601);
    }
    let pairs = values.wrapping_mul(10).wrapping_add(values >> 8);
    Ok([0, 16, 32, 48].map(|shift| i32::from((pairs >> shift) as u8)))
}

/// Returns the days since 1970-01-01 of a date in the years 0 to 9999.
#[inline(always)]
fn to_epoch_days(year: i32, month: i32, day: i32) -> Result<i32, ConversionError> {
    const MONTH_LENGTHS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let month_length = u32::from(*MONTH_LENGTHS.get(month as usize).unwrap_or(&0));
    let is_leap_day =
        || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (day - 1) as u32 >= month_length && !is_leap_day() {
        return Err(ConversionError::InvalidDate);
    }

    // Count months from March, and years from -400 so that no operand is negative.
    let borrow = u32::from(month < 3);
    let year = year as u32 + 400 - borrow;
    let month = month as u32 + 12 * borrow - 3;
    Ok((year * 1461 / 4 - year / 100 + year / 400 + (month * 979 + 15) / 32) as i32 + day - 865_566)
}

/// Converts `days` since 1970-01-01 to a year, a month and a day, for any year.
fn to_civil_date(days: i32) -> (i32, u32, u32) {
    // Count from 0000-03-01, so that the leap day is the last day of a year.
    let shifted_days = i64::from(days) + 719_468;
    let era = shifted_days.div_euclid(146_097);
    let day_of_era = shifted_days.rem_euclid(146_097) as u32;
    let year_of_era =
        (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (year_of_era * 365 + year_of_era / 4 - year_of_era / 100);
    let months_since_march = (day_of_year * 5 + 2) / 153;

    let month = (months_since_march + 2) % 12 + 1;
    let year = (era * 400) as i32 + year_of_era as i32 + i32::from(month < 3);
    let day = day_of_year - (months_since_march * 153 + 2) / 5 + 1;
    (year, month, day)
}

/// Parses `YYYY-MM-DD` as days since 1970-01-01.
#[inline(always)]
pub fn parse_date(bytes: &[u8]) -> Result<i32, ConversionError> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = bytes else {
        return Err(ConversionError::NotIso8601);
    };
    let [century, year, month, day] = parse_digit_pairs([y1, y2, y3, y4, m1, m2, d1, d2])?;
    to_epoch_days(century * 100 + year, month, day)
}

/// Parses `HH:MM:SS` and an optional fraction. Returns microseconds since midnight and the remaining bytes.
#[inline(always)]
pub fn parse_time(bytes: &[u8]) -> Result<(i64, &[u8]), ConversionError> {
    let [h1, h2, b':', m1, m2, b':', s1, s2, rest @ ..] = bytes else {
        return Err(ConversionError::NotIso8601);
    };
    let [hour, minute, second, _] = parse_digit_pairs([*h1, *h2, *m1, *m2, *s1, *s2, b'0', b'0'])?;
    if hour > 23 || minute > 59 || second > 59 {
        return Err(ConversionError::InvalidTime);
    }
    let micros = i64::from(hour * 3600 + minute * 60 + second) * 1_000_000;

    let [b'.', fraction @ ..] = rest else { return Ok((micros, rest)) };
    let digit_count = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if !(1..=9).contains(&digit_count) {
        return Err(ConversionError::NotIso8601);
    }
    let (digits, rest) = fraction.split_at(digit_count);
    let fraction_micros = (0..6).fold(0, |value, index| {
        value * 10 + digits.get(index).map_or(0, |digit| i64::from(digit - b'0'))
    });
    Ok((micros + fraction_micros, rest))
}

/// Parses `Z`, `+HH`, `+HHMM` or `+HH:MM` as seconds east of UTC.
#[inline(always)]
pub fn parse_offset(bytes: &[u8]) -> Option<i32> {
    let (sign, [h1, h2, m1, m2]) = match *bytes {
        [b'Z'] => return Some(0),
        [sign, h1, h2] => (sign, [h1, h2, b'0', b'0']),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => (sign, [h1, h2, m1, m2]),
        _ => return None,
    };
    let [hours, minutes, ..] = parse_digit_pairs([h1, h2, m1, m2, h1, h2, m1, m2]).ok()?;
    let sign = match sign {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

/// Parses `YYYY-MM-DDTHH:MM:SS` with an optional fraction and offset.
#[inline(always)]
pub fn parse_timestamp(bytes: &[u8]) -> Result<ParsedTimestamp, ConversionError> {
    let Some((date, [b'T', time @ ..])) = bytes.split_at_checked(10) else {
        return Err(ConversionError::NotIso8601);
    };
    let days = parse_date(date)?;
    let (micros, rest) = parse_time(time)?;
    let offset = if rest.is_empty() {
        None
    } else {
        Some(parse_offset(rest).ok_or(ConversionError::NotIso8601)?)
    };
    Ok(ParsedTimestamp { days, micros, offset })
}

/// Returns the type of `text` if it is a date, a time or a timestamp in a common ISO 8601 form.
pub fn detect_temporal_type(text: &str) -> Option<LogicalType> {
    let bytes = text.as_bytes();
    let starts_with_date = bytes.get(..10).is_some_and(|date| parse_date(date).is_ok());
    if !starts_with_date {
        return matches!(parse_time(bytes), Ok((_, []))).then_some(LogicalType::Time);
    }
    if bytes.len() == 10 {
        return Some(LogicalType::Date);
    }
    if parse_timestamp(bytes).is_ok() {
        return Some(LogicalType::Timestamp);
    }

    let mut normalized = String::new();
    normalize_timestamp(text, &mut normalized);
    parse_timestamp(normalized.as_bytes()).is_ok().then_some(LogicalType::Timestamp)
}

/// Rewrites an ISO 8601 time of day in the form that [`parse_time`] accepts, and keeps any offset.
pub fn normalize_time(text: &str, out: &mut String) {
    let time_length = text.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(text.len());
    let (time, rest) = text.split_at(time_length);
    match (time.len(), time.contains(':')) {
        (5, true) if !rest.starts_with(['.', ',']) => out.extend([time, ":00"]),
        (6, false) => out.extend([&time[..2], ":", &time[2..4], ":", &time[4..]]),
        _ => out.push_str(time),
    }
    out.extend(rest.chars().map(|c| if c == ',' { '.' } else { c.to_ascii_uppercase() }));
}

/// Rewrites an ISO 8601 date with an optional time in the form that [`parse_timestamp`] accepts.
pub fn normalize_timestamp(text: &str, out: &mut String) {
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00:00"));
    if date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) {
        out.extend([&date[..4], "-", &date[4..6], "-", &date[6..]]);
    } else {
        out.push_str(date);
    }
    out.push('T');
    normalize_time(time, out);
}

/// Parses `text` with the strftime pattern `format`, and writes it to `out` as ISO 8601.
///
/// The output has the date unless `is_time_only` is set, then the time and any offset.
pub fn reformat_as_iso(
    format: &str,
    text: &str,
    is_time_only: bool,
    out: &mut String,
) -> Result<(), ConversionError> {
    let mut parsed =
        BrokenDownTime::parse(format, text).map_err(|_| ConversionError::FormatMismatch)?;
    // jiff parses second 60 as 59, which would change the value.
    if parsed.second() == Some(59) && has_leap_second(format, text) {
        return Err(ConversionError::InvalidTime);
    }
    if let Some(instant) = parsed.timestamp() {
        let offset = parsed.offset().unwrap_or(Offset::UTC);
        parsed = BrokenDownTime::from(offset.to_datetime(instant));
        parsed.set_offset(Some(offset));
    }

    if !is_time_only {
        let date = parsed.to_date().map_err(|_| ConversionError::InvalidDate)?;
        // `%Y` parses `25` as the year 25, so a year below 1000 must have four digits.
        if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) || date.year() < 0 {
            return Err(ConversionError::FormatMismatch);
        }
        write_date(to_epoch_days(date.year().into(), date.month().into(), date.day().into())?, out);
        out.push('T');
    }

    let time = match parsed.hour() {
        Some(_) => parsed.to_time().map_err(|_| ConversionError::InvalidTime)?,
        None => civil::Time::midnight(),
    };
    let seconds =
        i64::from(time.hour()) * 3600 + i64::from(time.minute()) * 60 + i64::from(time.second());
    write_time(seconds * 1_000_000_000 + i64::from(time.subsec_nanosecond()), out);
    if let Some(offset) = parsed.offset() {
        write_offset(offset.seconds(), out);
    }
    Ok(())
}

/// Returns whether one of the first 8 occurrences of `60` in `text` is the seconds field of `format`.
fn has_leap_second(format: &str, text: &str) -> bool {
    text.match_indices("60").take(8).any(|(offset, _)| {
        let modified = format!("{}58{}", &text[..offset], &text[offset + 2..]);
        BrokenDownTime::parse(format, modified).is_ok_and(|parsed| parsed.second() == Some(58))
    })
}

#[inline(always)]
fn write_two_digits(number: u32, out: &mut String) {
    const DIGIT_PAIRS: &str = "00010203040506070809101112131415161718192021222324252627282930313233343536373839404142434445464748495051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
    out.push_str(&DIGIT_PAIRS[(number % 100) as usize * 2..][..2]);
}

/// Writes `days` since 1970-01-01 as `YYYY-MM-DD`. A year outside 0 to 9999 has a sign and six digits.
pub fn write_date(days: i32, out: &mut String) {
    let (year, month, day) = to_civil_date(days);
    if let Ok(year @ ..=9999) = u32::try_from(year) {
        write_two_digits(year / 100, out);
        write_two_digits(year % 100, out);
    } else {
        write!(out, "{year:+07}").expect("writing to a String cannot fail");
    }
    for component in [month, day] {
        out.push('-');
        write_two_digits(component, out);
    }
}

/// Writes `nanos` since midnight as `HH:MM:SS`, with 0, 3, 6 or 9 fraction digits as needed.
pub fn write_time(nanos: i64, out: &mut String) {
    let seconds = (nanos / 1_000_000_000) as u32;
    write_two_digits(seconds / 3600, out);
    for component in [seconds / 60 % 60, seconds % 60] {
        out.push(':');
        write_two_digits(component, out);
    }

    let mut fraction = nanos % 1_000_000_000;
    if fraction != 0 {
        let mut width = 9;
        while fraction % 1000 == 0 {
            fraction /= 1000;
            width -= 3;
        }
        write!(out, ".{fraction:0width$}").expect("writing to a String cannot fail");
    }
}

/// Writes `nanos` since the Unix epoch as a date, `separator` and a time.
pub fn write_datetime(nanos: i128, separator: char, out: &mut String) {
    let nanos_per_day = i128::from(MICROS_PER_DAY) * 1000;
    write_date(nanos.div_euclid(nanos_per_day).clamp(i32::MIN.into(), i32::MAX.into()) as i32, out);
    out.push(separator);
    write_time(nanos.rem_euclid(nanos_per_day) as i64, out);
}

/// Writes an offset of `seconds` east of UTC as `+HH:MM`, or as `Z` if it is zero.
pub fn write_offset(seconds: i32, out: &mut String) {
    if seconds == 0 { out.push('Z') } else { write_numeric_offset(seconds, out) }
}

/// Writes an offset of `seconds` east of UTC as `+HH:MM`.
pub fn write_numeric_offset(seconds: i32, out: &mut String) {
    out.push(if seconds < 0 { '-' } else { '+' });
    write_two_digits(seconds.unsigned_abs() / 3600, out);
    out.push(':');
    write_two_digits(seconds.unsigned_abs() / 60 % 60, out);
}
