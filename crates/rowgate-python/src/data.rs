//! Converts Python objects to inputs, and exports Arrow tables to Python.

use std::ffi::CStr;

use arrow::{
    array::{ArrayRef, RecordBatchIterator, RecordBatchReader},
    ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader},
};
use pyo3::{
    prelude::*,
    types::{PyCapsule, PyTuple},
};
use rowgate::{ArrowTable, Error, InMemory, Location, Variables};
use rowgate_core::{Fields, limits::CHUNK_BYTES, records::build_record_batch};

use crate::{
    cast,
    contract::Contract,
    errors::{to_data_exception, to_exception},
    records::JsonWriter,
};

/// The maximum number of cells in a chunk. It bounds the memory of small records under a contract
/// with many fields.
const MAX_CHUNK_CELLS: usize = 1 << 19;

const STREAM_CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// The input of a job.
pub enum Data {
    Locations(Vec<String>),
    /// Python records, serialized as chunks of JSON Lines.
    Records {
        chunks: Vec<Vec<u8>>,
        originals: Py<PyTuple>,
    },
    Arrow(Box<dyn RecordBatchReader + Send>),
    Table(ArrowTable),
}

impl Data {
    /// `data` is a tuple of records, an Arrow stream, or a list of locations.
    pub fn extract(data: &Bound<'_, PyAny>, fields: &Fields) -> PyResult<Self> {
        if let Ok(records) = data.cast_exact::<PyTuple>() {
            let chunks = serialize_records(records, fields)?;
            return Ok(Self::Records { chunks, originals: records.clone().unbind() });
        }
        if data.hasattr("__arrow_c_stream__")? {
            return Ok(Self::Arrow(import_stream(data)?));
        }
        data.extract().map(Self::Locations)
    }

    /// Like [`Self::extract`], but drains an Arrow stream, so that the data can be read repeatedly
    /// and its producer can open another stream.
    pub fn materialize(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        match Self::extract(data, &Fields::default())? {
            Self::Arrow(reader) => {
                data.py().detach(|| collect_batches(reader)).map(Self::Table).map_err(to_exception)
            }
            other => Ok(other),
        }
    }

    /// Whether the data is at most one in-memory chunk, so that reading it cannot block.
    pub fn is_single_chunk(&self) -> bool {
        matches!(self, Self::Records { chunks, .. } if chunks.len() <= 1)
    }

    pub fn original_records(&self) -> Option<&Py<PyTuple>> {
        match self {
            Self::Records { originals, .. } => Some(originals),
            _ => None,
        }
    }

    /// `name` identifies in-memory data in messages.
    pub fn into_locations(self, name: &str, variables: &Variables) -> Result<Vec<Location>, Error> {
        match self {
            Self::Locations(templates) => templates
                .iter()
                .map(|template| Ok(Location::expand(template, variables)?))
                .collect(),
            Self::Records { chunks, .. } => Ok(vec![InMemory::from_json_lines(name, chunks)]),
            Self::Table(ArrowTable { schema, batches }) => {
                Ok(vec![InMemory::from_batches(name, schema, batches)])
            }
            Self::Arrow(reader) => Ok(vec![InMemory::from_reader(name, reader)]),
        }
    }

    /// Like [`Self::into_locations`], for a job that takes exactly one.
    pub fn into_location(self, name: &str, variables: &Variables) -> Result<Location, Error> {
        match <[Location; 1]>::try_from(self.into_locations(name, variables)?) {
            Ok([location]) => Ok(location),
            Err(locations) => Err(Error::InvalidUsage(format!(
                "`{name}` must be one location, not {}; use a glob to read several files",
                locations.len()
            ))),
        }
    }
}

fn serialize_records(records: &Bound<'_, PyTuple>, fields: &Fields) -> PyResult<Vec<Vec<u8>>> {
    let mut chunks: Vec<Vec<u8>> = Vec::new();
    let mut chunk_cell_count = 0;
    for record in records.iter_borrowed() {
        if chunks
            .last()
            .is_none_or(|chunk| chunk.len() >= CHUNK_BYTES || chunk_cell_count >= MAX_CHUNK_CELLS)
        {
            records.py().check_signals()?;
            chunks.push(Vec::with_capacity((records.len() * 256).min(CHUNK_BYTES + 4_096)));
            chunk_cell_count = 0;
        }
        let chunk = chunks.last_mut().expect("a chunk was pushed");
        JsonWriter::new(fields, chunk).write_record(&record)?;
        chunk_cell_count += fields.all().len();
    }
    Ok(chunks)
}

/// Imports `data` through the Arrow C stream interface, without copying.
fn import_stream(data: &Bound<'_, PyAny>) -> PyResult<Box<dyn RecordBatchReader + Send>> {
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM_CAPSULE_NAME))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: the Arrow PyCapsule interface guarantees that a capsule with this name holds an
    // `ArrowArrayStream`. `from_raw` moves it out while `capsule` is alive, and marks it as released.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) };
    Ok(Box::new(reader.map_err(to_data_exception)?))
}

fn collect_batches(reader: Box<dyn RecordBatchReader + Send>) -> Result<ArrowTable, Error> {
    let schema = reader.schema();
    let batches =
        reader.collect::<Result<_, _>>().map_err(|error| Error::InvalidData(error.to_string()))?;
    Ok(ArrowTable { schema, batches })
}

/// Imports an Arrow stream whose batches are already in memory.
pub fn import_table(data: &Bound<'_, PyAny>) -> PyResult<ArrowTable> {
    collect_batches(import_stream(data)?).map_err(to_exception)
}

/// A table that exports the Arrow stream interface, and can be read any number of times.
#[pyclass(frozen, module = "rowgate._native")]
pub struct Table(pub ArrowTable);

impl Table {
    /// Builds a table from equally long `columns`.
    pub fn from_columns(
        names: impl IntoIterator<Item = String>,
        columns: Vec<ArrayRef>,
    ) -> PyResult<Self> {
        let row_count = columns.first().map_or(0, |column| column.len());
        let batch = build_record_batch(names, columns, row_count).map_err(to_data_exception)?;
        Ok(Self(ArrowTable::from_batch(batch)))
    }
}

#[pymethods]
impl Table {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The specification allows a producer to ignore the requested schema.
        drop(requested_schema);
        let batches = RecordBatchIterator::new(
            self.0.batches.clone().into_iter().map(Ok),
            self.0.schema.clone(),
        );
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(batches)),
            STREAM_CAPSULE_NAME,
        )
    }

    /// Casts the columns that `library`, `polars` or `pandas`, cannot import.
    fn cast_for_library(&self, library: &str) -> PyResult<Self> {
        let map_type =
            if library == "polars" { cast::map_polars_type } else { cast::map_pandas_type };
        cast::cast_table(&self.0, map_type).map(Self).map_err(to_data_exception)
    }

    fn __len__(&self) -> usize {
        self.0.row_count()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }
}

/// Serializes each of `values` as JSON, for a `column` that has no single Arrow type.
#[pyfunction]
#[pyo3(signature = (values, contract = None, column = ""))]
pub fn serialize_values(
    values: Vec<Option<Bound<'_, PyAny>>>,
    contract: Option<&Contract>,
    column: &str,
) -> PyResult<Vec<Option<String>>> {
    let no_fields = Fields::default();
    let fields = contract.map_or(&no_fields, |contract| &contract.gate.compiled_plan().fields);
    let serialize = |value: &Bound<'_, PyAny>| {
        let mut line = Vec::new();
        JsonWriter::new(fields, &mut line).write_field(column, value)?;
        Ok(String::from_utf8_lossy(&line).into_owned())
    };
    values.iter().map(|value| value.as_ref().map(serialize).transpose()).collect()
}
