//! The sink for formats whose schema is fixed before the first record.
//!
//! If a later record can add a column, batches are spooled to disk until all columns are known.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use rowgate_core::records::{
    Header, Rows, build_record_batch, build_text_arrays, is_sparse, split_sparse_rows,
};

use super::{FileOutput, column_union::ColumnUnion};
use crate::{
    error::{Context, Error, Result},
    sink::{Append, Sink},
    source::spool::Spool,
    storage::target::Target,
};

/// Encodes Arrow batches in one file format. [`TypedWriter`] adds the location to its errors.
pub trait ArrayEncoder: Send + 'static {
    /// Whether every column must be passed as text.
    const ONLY_TEXT: bool = false;

    /// Fails for a batch that `start` or `write` would reject. It runs before the batch is appended.
    fn check_batch(_batch: &RecordBatch) -> Result<()> {
        Ok(())
    }

    /// Sets the schema. It is called once, before the first `write`.
    fn start(&mut self, schema: &SchemaRef) -> Result<()>;

    /// Encodes a non-empty batch of that schema. It may buffer the bytes.
    fn write(&mut self, batch: RecordBatch, target: &mut Target) -> Result<()>;

    /// Writes all buffered bytes and the footer.
    fn finish(&mut self, target: &mut Target) -> Result<()>;
}

/// A [`Sink`] that converts rows to Arrow batches of one schema, and passes them to an encoder.
pub struct TypedWriter<E> {
    name: String,
    has_multiple_sources: bool,
    spool_directory: PathBuf,
    state: Mutex<State<E>>,
}

struct State<E> {
    target: Target,
    encoder: E,
    /// Set once the encoder has started.
    schema: Option<SchemaRef>,
    spool: Option<Spool>,
    /// The columns of the batches in `spool`.
    columns: ColumnUnion,
}

impl<E: ArrayEncoder> TypedWriter<E> {
    pub fn new(encoder: E, output: FileOutput<'_>) -> Self {
        Self {
            name: output.target.name.clone(),
            has_multiple_sources: output.options.has_multiple_sources,
            spool_directory: output.spool_directory,
            state: Mutex::new(State {
                target: output.target,
                encoder,
                schema: None,
                spool: None,
                columns: ColumnUnion::default(),
            }),
        }
    }

    /// Calls `update` under the lock, and adds the output's name to its error.
    fn update_state(&self, update: impl FnOnce(&mut State<E>) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock().expect("no writer has panicked");
        update(&mut state).map_err(|error| error.within(&self.name))
    }

    /// Spools rows that fill few of their columns, in batches that omit the empty ones.
    fn encode_sparse_rows<'s>(&'s self, rows: &dyn Rows, header: &Header) -> Result<Append<'s>> {
        let typed_columns = if E::ONLY_TEXT {
            Vec::new()
        } else {
            rows.get_typed_columns().context(Error::incompatible_data, &self.name)?
        };
        let batches =
            split_sparse_rows(rows, header, &typed_columns).context(Error::internal, &self.name)?;

        Ok(Box::new(move || {
            self.update_state(|state| {
                for (header, batch) in batches {
                    state.spool_batch(&header, &batch, &self.spool_directory)?;
                }
                Ok(())
            })
        }))
    }
}

impl<E: ArrayEncoder> State<E> {
    fn write_batch(&mut self, batch: RecordBatch) -> Result<()> {
        let schema = match &self.schema {
            Some(schema) => schema.clone(),
            None => {
                self.encoder.start(self.schema.insert(batch.schema()))?;
                batch.schema()
            }
        };
        if batch.num_rows() == 0 {
            return Ok(());
        }
        ensure_same_fields(&schema, batch.schema_ref())?;
        if batch.num_columns() == 0 {
            return Err(Error::no_columns());
        }

        // The encoder buffers many batches, which must share one schema allocation.
        let batch =
            RecordBatch::try_new(schema, batch.columns().to_vec()).map_err(Error::internal)?;
        self.encoder.write(batch, &mut self.target)
    }

    fn spool_batch(
        &mut self,
        header: &Header,
        batch: &RecordBatch,
        directory: &Path,
    ) -> Result<()> {
        self.columns.add_batch(header, batch)?;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            None => self.spool.insert(Spool::new(directory.to_owned())?),
        };
        spool.push_batch(Some(batch))
    }

    fn write_spooled_batches(&mut self) -> Result<()> {
        let Some(mut spool) = self.spool.take() else { return Ok(()) };
        while let Some(batch) = spool.pop_batch()? {
            self.write_batch(self.columns.widen_batch(&batch)?)?;
        }
        Ok(())
    }
}

fn ensure_same_fields(expected: &Schema, actual: &Schema) -> Result<()> {
    for (expected_field, field) in expected.fields().iter().zip(actual.fields()) {
        if expected_field != field {
            return Err(Error::incompatible_data(format!(
                "column `{}` was written as {}, but a later value has a different type; set its `type` in the contract",
                field.name(),
                expected_field.data_type()
            )));
        }
    }
    Ok(())
}

impl<E: ArrayEncoder> Sink for TypedWriter<E> {
    fn needs_text(&self) -> bool {
        E::ONLY_TEXT
    }

    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let header = rows.header();
        if is_sparse(&header, rows.row_count()) {
            return self.encode_sparse_rows(rows, &header);
        }

        let arrays = if E::ONLY_TEXT {
            build_text_arrays(rows)
        } else {
            rows.to_arrays().context(Error::incompatible_data, &self.name)?
        };
        let batch = build_record_batch(header.all_names(), arrays, rows.row_count())
            .context(Error::internal, &self.name)?;
        E::check_batch(&batch).map_err(|error| error.within(&self.name))?;

        Ok(Box::new(move || {
            self.update_state(|state| {
                if header.may_have_more_columns || self.has_multiple_sources {
                    state.spool_batch(&header, &batch, &self.spool_directory)
                } else {
                    state.write_batch(batch)
                }
            })
        }))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        self.update_state(|state| {
            state.write_spooled_batches()?;
            state.encoder.finish(&mut state.target)?;
            state.target.prepare_commit()
        })
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.state.into_inner().expect("no writer has panicked").target.commit()
    }
}
