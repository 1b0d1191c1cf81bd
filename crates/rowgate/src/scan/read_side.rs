//! Determines to which side of a comparison the contract's `read` options apply.

use rowgate_core::{Contract, contract::ReadOptions};
use rowgate_io::{Format, Location, list_files};
use serde::Serialize;

use crate::Error;

/// The side of a comparison to which the contract's `read` options apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadSide {
    /// Only the source.
    Left,
    /// Only the target.
    Right,
    /// The source and the target.
    Both,
}

impl std::str::FromStr for ReadSide {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            "both" => Ok(Self::Both),
            _ => Err(format!("expected `left`, `right` or `both` for read_side, found `{text}`")),
        }
    }
}

impl ReadSide {
    /// Returns `explicit_side` if it is set, and otherwise the side that is a text file.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidUsage`] if both are text files that `contract.read` could misread, because
    /// one of them is often Rowgate's own output.
    pub fn resolve(
        explicit_side: Option<Self>,
        locations: [&Location; 2],
        contract: &Contract,
    ) -> Result<Self, Error> {
        if let Some(explicit_side) = explicit_side {
            return Ok(explicit_side);
        }
        // The options for tabular formats are a superset of those for other formats.
        if !contract.read.may_misread_output(true) {
            return Ok(Self::Both);
        }
        let formats = locations.map(list_text_formats);
        let may_be_misread = |formats: &Vec<Format>| {
            formats.iter().any(|format| {
                let is_table = matches!(format, Format::Csv | Format::Tsv | Format::Excel);
                contract.read.may_misread_output(is_table)
            })
        };
        if formats.iter().all(may_be_misread) {
            return Err(Error::InvalidUsage(format!(
                "the contract's `read` options may describe {} or {}; set --read-side left, right \
                 or both (`read_side` in a definition or in Python)",
                locations[0], locations[1]
            )));
        }
        Ok(match formats.map(|formats| formats.is_empty()) {
            [false, true] => Self::Left,
            [true, false] => Self::Right,
            [true, true] | [false, false] => Self::Both,
        })
    }

    /// Returns `contract` as it applies to the side at `side_index`, which is 0 for the left.
    pub fn apply_to_contract(self, side_index: usize, contract: &Contract) -> Contract {
        let mut contract = contract.clone();
        if matches!((self, side_index), (Self::Left, 1) | (Self::Right, 0)) {
            contract.read = ReadOptions {
                trim: contract.read.trim,
                merged_cells: contract.read.merged_cells,
                ..ReadOptions::default()
            };
            for field in &mut contract.fields {
                field.null_values.clear();
            }
        }
        contract
    }
}

/// Returns the formats of the files at `location` that store their values as text.
fn list_text_formats(location: &Location) -> Vec<Format> {
    let formats = match location.resolve_format(None) {
        Some(format) => vec![format],
        // A location that cannot be listed reports its error when it is read.
        None => list_files(location)
            .unwrap_or_default()
            .iter()
            .filter_map(|file| file.resolve_format(None))
            .collect(),
    };
    let is_text =
        |format: &Format| !matches!(format, Format::Parquet | Format::Avro | Format::ArrowStream);
    formats.into_iter().filter(is_text).collect()
}
