//! Normalizes values from different engines and formats, so that equal values compare equal.
//!
//! [`Diff`](crate::Diff) and reconciliation share this module. A [`Codec`] decodes the values of one
//! column into [`Datum`]s.

mod codec;
mod datum;
mod kind;
mod nested;
mod tolerance;

pub use codec::Codec;
pub use datum::{Datum, convert_to_json};
pub(crate) use datum::{MAX_SMALL_MAGNITUDE, MAX_SMALL_SCALE};
pub use kind::{ColumnProfile, ComparisonType};
pub(crate) use nested::NestedCodec;
pub use tolerance::Tolerance;
