//! Field types, raw cells, and the conversion of one value from text.

mod cell;
mod error;
pub mod extension;
mod logical;
pub mod number;
mod options;
pub mod scalar;
pub mod sum;
pub mod temporal;
pub mod text;
mod zone;

pub use cell::{Cell, Cells, Tag, TextBuffer, Value};
pub use error::ConversionError;
pub use logical::LogicalType;
pub(crate) use logical::TYPES;
pub(crate) use number::QUOTIENT_SCALE;
pub use number::Separators;
pub use options::ConversionOptions;
pub use zone::Zone;
