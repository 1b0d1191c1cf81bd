//! Presents converted or original records to writers, and to rules that read entire records.

mod arrays;
mod clean;
mod clean_arrays;
mod escape;
mod from_source;
mod member_writer;
mod original;
mod reject_columns;
mod replay_marker;
mod sparse;

use std::sync::Arc;

pub use arrays::{build_record_batch, build_text_arrays, from_ipc, to_ipc};
use arrow::{array::ArrayRef, buffer::BooleanBuffer, datatypes::DataType};
pub use clean::CleanRows;
pub use escape::{Escaping, unescape_header};
pub use original::OriginalRows;
pub(crate) use reject_columns::find_reason_column;
pub use reject_columns::{
    RAW_COLUMN, REASON_COLUMN, SOURCE_COLUMN, find_last_reason_name, is_added_column,
    is_rejects_header,
};
pub(crate) use replay_marker::{RejectsLayout, ReplayMarker, is_valid_for_tag};
pub use sparse::{is_sparse, split_sparse_rows};

pub use crate::batch::make_unique_name;
use crate::{
    batch::{Batch, Envelope},
    json::{self, ObjectWriter},
    types::{Cell, Tag, Value},
};

/// A set of records in each representation that a writer may need: rows, cells, Arrow arrays and JSON.
pub trait Rows {
    /// Returns the number of records.
    fn row_count(&self) -> usize;

    /// Returns the columns that the records populate.
    fn header(&self) -> Header;

    /// Calls `visit` for each record, with one value for each of [`Header::all_names`].
    ///
    /// A record that was read from a table with this `delimiter` may be passed as its input line.
    fn visit_rows(&self, delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>));

    /// Returns the records as columns of cells, if that is the fastest way to write them with `delimiter`.
    fn as_grid(&self, _delimiter: u8) -> Option<Grid<'_>> {
        None
    }

    /// Returns the mode in which a CSV writer must escape spreadsheet formulas.
    fn escaping(&self) -> Escaping {
        Escaping::None
    }

    /// Returns the message envelopes, if the source is a message broker.
    fn origins(&self) -> Option<MessageOrigins> {
        None
    }

    /// Returns the Arrow type of each column, for a typed output.
    fn column_types(&self) -> Vec<DataType> {
        vec![DataType::Utf8; self.header().all_names().len()]
    }

    /// Whether every type in [`Self::column_types`] is a string type.
    fn has_only_text_columns(&self) -> bool {
        self.column_types().iter().all(DataType::is_string)
    }

    /// Returns the columns in the types of [`Self::column_types`]. Fails if that would lose data.
    fn to_arrays(&self) -> Result<Vec<ArrayRef>, String> {
        Ok(build_text_arrays(self))
    }

    /// Like [`Self::to_arrays`], but each text column is `None` or past the end of the result.
    fn get_typed_columns(&self) -> Result<Vec<Option<ArrayRef>>, String> {
        if self.column_types().iter().all(|data_type| *data_type == DataType::Utf8) {
            return Ok(Vec::new());
        }
        Ok(self.to_arrays()?.into_iter().map(Some).collect())
    }

    /// Appends one line of JSON for each record to `out`.
    fn write_json_lines(&self, out: &mut Vec<u8>) {
        let names = self.header().all_names();
        let keys: Vec<String> = names.iter().map(|name| json::quote_string(name) + ":").collect();
        self.visit_rows(None, &mut |row| {
            let Row::Values(values) = row else { return };
            let mut object = ObjectWriter::open(out);
            for (key, value) in keys.iter().zip(values) {
                if value.tag != Tag::Missing {
                    json::write_value(object.start_quoted_member(key), *value);
                }
            }
            object.close().push(b'\n');
        });
    }
}

/// The broker messages that a set of records came from.
pub struct MessageOrigins {
    /// The URL of the topic or subscription.
    pub source: Arc<str>,
    /// The envelopes of the entire batch.
    pub envelopes: Arc<[Envelope]>,
    /// For each record, its index in `envelopes`.
    pub rows: Vec<usize>,
    /// Whether the records are rejects.
    pub are_rejects: bool,
}

impl MessageOrigins {
    pub(crate) fn from_batch(
        batch: &Batch,
        rows: &BooleanBuffer,
        are_rejects: bool,
    ) -> Option<Self> {
        let envelopes = batch.envelopes.clone()?;
        Some(Self {
            source: batch.source.clone(),
            envelopes,
            rows: rows.set_indices().collect(),
            are_rejects,
        })
    }
}

/// Columns of cells whose text can be written without further conversion.
pub struct Grid<'a> {
    /// The text that the cells point into.
    pub text: &'a str,
    /// The cells of each output column, for every row of the batch.
    pub columns: Vec<&'a [Cell]>,
    /// The rows to write.
    pub rows: &'a BooleanBuffer,
}

/// One item of [`Rows::visit_rows`].
pub enum Row<'a> {
    /// The values of one record.
    Values(&'a [Value<'a>]),
    /// One or more records as finished CSV lines, and the values to append to the last line.
    Line(&'a str, &'a [Value<'a>]),
}

/// The column names of a set of records.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// The names of the data columns.
    pub names: Vec<String>,
    /// The names of the columns that Rowgate appends.
    pub added_names: &'static [&'static str],
    /// Whether another batch of the same source may have other `names`.
    pub may_have_more_columns: bool,
}

impl Header {
    /// Returns `names` and then `added_names`. An added name that collides gets leading underscores.
    pub fn all_names(&self) -> Vec<String> {
        let is_taken = |candidate: &str| self.names.iter().any(|name| name == candidate);
        let added_names = self.added_names.iter().map(|name| make_unique_name(name, is_taken));
        self.names.iter().cloned().chain(added_names).collect()
    }
}
