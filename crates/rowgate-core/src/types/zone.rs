//! Time zones.

use arrow::{
    array::timezone::Tz,
    datatypes::{DataType, TimeUnit},
};
use jiff::tz::{Offset, TimeZone};

use super::temporal;

/// The time zone of timestamps that have no offset.
#[derive(Debug, Clone)]
pub struct Zone {
    /// The IANA name, or the fixed offset as `+HH:MM`.
    pub name: String,
    /// The zone's offset transitions.
    pub rules: TimeZone,
}

impl Zone {
    /// Returns UTC, which is named `+00:00`.
    pub fn utc() -> Self {
        Self { name: "+00:00".to_owned(), rules: TimeZone::UTC }
    }

    /// Parses `UTC`, a fixed offset such as `+05:30`, or an IANA name that Arrow also supports.
    pub fn from_name(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utc") {
            return Some(Self::utc());
        }

        if let Some(seconds) = temporal::parse_offset(name.as_bytes())
            && let Ok(offset) = Offset::from_seconds(seconds)
        {
            let mut name = String::new();
            temporal::write_numeric_offset(seconds, &mut name);
            return Some(Self { name, rules: TimeZone::fixed(offset) });
        }

        let rules = TimeZone::get(name).ok()?;
        let name = rules.iana_name()?.to_owned();
        name.parse::<Tz>().is_ok().then_some(Self { name, rules })
    }

    /// Returns the Arrow type of timestamps in this zone.
    pub fn data_type(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some(self.name.as_str().into()))
    }
}
