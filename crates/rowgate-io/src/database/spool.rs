//! Batches of rows for a table, and a temporary file that buffers them until the load can start.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use rowgate_core::{
    records::{Row, Rows},
    types::{Tag, Value},
};

use crate::error::{Context, Error, Result};

/// The name and type of each column of a batch.
pub type BatchColumns = Arc<[(String, DataType)]>;

/// The size of a cell: a one-byte tag, then a little-endian 64-bit end offset.
const CELL_BYTES: usize = 9;

/// An owned copy of the values of [`Rows`].
pub struct RowBatch {
    pub columns: BatchColumns,
    pub row_count: usize,
    text: String,
    /// In row-major order, each value's tag and end offset in `text`.
    cells: Vec<[u8; CELL_BYTES]>,
}

impl RowBatch {
    /// Copies the values and the column types of `rows`.
    pub fn copy_from(rows: &dyn Rows) -> Self {
        let mut text = String::new();
        let mut cells = Vec::new();
        rows.visit_rows(None, &mut |row| {
            let Row::Values(values) = row else { return };
            for value in values {
                text.push_str(value.text);
                let mut cell = [value.tag as u8; CELL_BYTES];
                cell[1..].copy_from_slice(&(text.len() as u64).to_le_bytes());
                cells.push(cell);
            }
        });

        let columns = rows.header().all_names().into_iter().zip(rows.column_types()).collect();
        Self { columns, row_count: rows.row_count(), text, cells }
    }

    /// Iterates over the values in row-major order.
    pub fn iter_values(&self) -> impl Iterator<Item = Value<'_>> {
        let mut start = 0;
        self.cells.iter().map(move |[tag, end @ ..]| {
            let end = u64::from_le_bytes(*end) as usize;
            let value = Value::new(Tag::ALL[usize::from(*tag)], &self.text[start..end]);
            start = end;
            value
        })
    }
}

/// A queue of batches in an anonymous temporary file.
pub struct RowSpool {
    file: File,
    directory: PathBuf,
    entries: Vec<SpoolEntry>,
    /// The union of the columns of all batches, each with the type of its first occurrence.
    all_columns: IndexMap<String, DataType>,
}

/// The metadata of one batch in the file.
struct SpoolEntry {
    columns: BatchColumns,
    row_count: usize,
    text_bytes: usize,
}

impl RowSpool {
    /// Creates an empty spool in `directory`.
    pub fn create(directory: &Path) -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(directory).context(Error::io, directory.display())?,
            directory: directory.to_owned(),
            entries: Vec::new(),
            all_columns: IndexMap::new(),
        })
    }

    /// Appends `batch` to the file.
    pub fn push(&mut self, batch: RowBatch) -> Result<()> {
        // Consecutive batches with equal columns share one allocation.
        let columns = match self.entries.last() {
            Some(last) if last.columns == batch.columns => last.columns.clone(),
            _ => batch.columns,
        };
        for (name, data_type) in columns.iter() {
            if !self.all_columns.contains_key(name) {
                self.all_columns.insert(name.clone(), data_type.clone());
            }
        }

        for bytes in [batch.text.as_bytes(), batch.cells.as_flattened()] {
            self.file.write_all(bytes).context(Error::io, self.directory.display())?;
        }
        let text_bytes = batch.text.len();
        self.entries.push(SpoolEntry { columns, row_count: batch.row_count, text_bytes });
        Ok(())
    }

    /// Lists the columns of all batches, in order of first occurrence.
    pub fn list_columns(&self) -> Vec<(String, DataType)> {
        self.all_columns.clone().into_iter().collect()
    }

    /// Calls `consume` with each batch, in the order of [`Self::push`].
    pub fn replay(mut self, mut consume: impl FnMut(RowBatch) -> Result<()>) -> Result<()> {
        self.file.rewind().context(Error::io, self.directory.display())?;
        let mut reader = BufReader::new(self.file);
        for entry in self.entries {
            let batch =
                read_batch(&mut reader, entry).context(Error::io, self.directory.display())?;
            consume(batch)?;
        }
        Ok(())
    }
}

fn read_batch(reader: &mut impl Read, entry: SpoolEntry) -> io::Result<RowBatch> {
    let mut text = vec![0; entry.text_bytes];
    reader.read_exact(&mut text)?;
    let mut cells = vec![[0; CELL_BYTES]; entry.row_count * entry.columns.len()];
    reader.read_exact(cells.as_flattened_mut())?;
    let text = String::from_utf8(text).map_err(io::Error::other)?;
    Ok(RowBatch { columns: entry.columns, row_count: entry.row_count, text, cells })
}
