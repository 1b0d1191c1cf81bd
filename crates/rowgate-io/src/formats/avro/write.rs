//! Writes Avro container files, with runs of blocks encoded in parallel.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use arrow::{
    array::{Array, ArrayData, RecordBatch, Time64NanosecondArray},
    datatypes::{DataType, Schema, SchemaRef, TimeUnit},
};
use arrow_avro::{
    compression::CompressionCodec,
    writer::{AvroWriter, WriterBuilder, format::AvroOcfFormat},
};
use rowgate_core::lock_mutex;

use super::MARKER_BYTES;
use crate::{
    error::{Error, Result},
    formats::{
        parallel_encoder::{Drain, ParallelEncoder},
        typed_writer::ArrayEncoder,
    },
    sink::SinkOptions,
    storage::target::Target,
};

const PART_BYTES: usize = 2 << 20;

/// A buffer that can be drained while the library's writer owns a clone of it.
#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<Vec<u8>>>);

impl SharedBuffer {
    fn take_bytes(&self) -> Vec<u8> {
        std::mem::take(&mut lock_mutex(&self.0))
    }
}

impl Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock_mutex(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Encodes deflate-compressed Avro.
pub struct Encoder {
    /// The file header, until it is written.
    header: Vec<u8>,
    sync_marker: [u8; MARKER_BYTES],
    parallel_encoder: ParallelEncoder<Vec<u8>>,
}

impl Encoder {
    pub fn new(options: &SinkOptions) -> Self {
        Self {
            header: Vec::new(),
            sync_marker: [0; MARKER_BYTES],
            parallel_encoder: ParallelEncoder::new(options, usize::MAX, PART_BYTES),
        }
    }

    fn start_part(&mut self) -> Result<()> {
        let sync_marker = self.sync_marker;
        self.parallel_encoder.start_part(move |batches| encode_blocks(batches, sync_marker))
    }

    fn write_parts(&mut self, drain: Drain, target: &mut Target) -> Result<()> {
        target.write_bytes(&std::mem::take(&mut self.header))?;
        while let Some(blocks) = self.parallel_encoder.join_next_part(drain)? {
            target.write_bytes(&blocks)?;
        }
        Ok(())
    }
}

impl ArrayEncoder for Encoder {
    fn check_batch(batch: &RecordBatch) -> Result<()> {
        validate_field_names(batch.schema_ref())?;
        validate_time_precision(batch)
    }

    fn start(&mut self, schema: &SchemaRef) -> Result<()> {
        let (writer, buffer) = create_writer(schema)?;
        self.header = buffer.take_bytes();
        self.sync_marker = *writer.sync_marker().expect("a container file has a sync marker");
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch, target: &mut Target) -> Result<()> {
        if self.parallel_encoder.push_batch(batch) {
            self.write_parts(Drain::Excess, target)?;
            self.start_part()?;
        }
        Ok(())
    }

    fn finish(&mut self, target: &mut Target) -> Result<()> {
        self.start_part()?;
        self.write_parts(Drain::All, target)
    }
}

/// Creates a writer, and the buffer to which it has written its header.
fn create_writer(schema: &SchemaRef) -> Result<(AvroWriter<SharedBuffer>, SharedBuffer)> {
    let buffer = SharedBuffer::default();
    let writer = WriterBuilder::new((**schema).clone())
        .with_compression(Some(CompressionCodec::Deflate))
        .build::<_, AvroOcfFormat>(buffer.clone())
        .map_err(Error::incompatible_data)?;
    Ok((writer, buffer))
}

/// Encodes each of `batches` as a block that ends with `sync_marker`.
///
/// The library cannot continue another writer's file, so this discards the header of a new writer
/// and replaces its random marker.
fn encode_blocks(batches: Vec<RecordBatch>, sync_marker: [u8; MARKER_BYTES]) -> Result<Vec<u8>> {
    let (mut writer, buffer) = create_writer(batches[0].schema_ref())?;
    buffer.take_bytes();

    let mut blocks = Vec::new();
    for batch in batches {
        writer.write(&batch).map_err(Error::incompatible_data)?;
        blocks.append(&mut buffer.take_bytes());
        blocks.splice(blocks.len() - MARKER_BYTES.., sync_marker);
    }
    Ok(blocks)
}

/// Fails if a field of `schema`, at any depth, has a name that Avro does not allow.
pub fn validate_field_names(schema: &Schema) -> Result<()> {
    match schema.flattened_fields().into_iter().find(|field| !is_valid_name(field.name())) {
        Some(field) => Err(Error::incompatible_data(format!(
            "Avro does not allow the name `{}`; declare a field with that among its `aliases`",
            field.name()
        ))),
        None => Ok(()),
    }
}

/// Whether `name` matches `[A-Za-z_][A-Za-z0-9_]*`.
fn is_valid_name(name: &str) -> bool {
    name.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Fails if a time of day has nanoseconds, which the library would silently truncate to microseconds.
pub fn validate_time_precision(batch: &RecordBatch) -> Result<()> {
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if has_nanosecond_time(&array.to_data()) {
            return Err(Error::incompatible_data(format!(
                "{} has a time finer than the microseconds that Avro holds",
                field.name()
            )));
        }
    }
    Ok(())
}

fn has_nanosecond_time(data: &ArrayData) -> bool {
    if *data.data_type() == DataType::Time64(TimeUnit::Nanosecond) {
        let times = Time64NanosecondArray::from(data.clone());
        return times.iter().flatten().any(|nanoseconds| nanoseconds % 1_000 != 0);
    }
    data.child_data().iter().any(has_nanosecond_time)
}
