//! Adds the fields of a file's `key=value` directories to the chunks of any format's reader.

use std::sync::Arc;

use rowgate_core::{
    batch::{Batch, FieldNames},
    partition::Partition,
};

use crate::{
    error::{Context, Error, Result},
    source::{Chunk, Decoder, Payload, ReadSettings, Source},
};

/// A file's reader, with the partition fields appended to each record.
pub struct PartitionedSource {
    reader: Box<dyn Source>,
    partition: Arc<Partition>,
    names: Arc<FieldNames>,
}

impl PartitionedSource {
    /// Calls `open_reader` with settings under which the file may omit the partition columns.
    pub fn open(
        partition: Arc<Partition>,
        settings: &ReadSettings,
        open_reader: impl FnOnce(&ReadSettings) -> Result<Box<dyn Source>>,
    ) -> Result<Box<dyn Source>> {
        let names = Arc::new(partition.relax_names(&settings.names));
        let mut settings = ReadSettings { names: names.clone(), ..settings.clone() };
        // If the file does have such a column, its values are compared with the directory's.
        for key in partition.keys() {
            settings.scan.projection.include_column(key);
        }

        let reader = open_reader(&settings)?;
        Ok(Box::new(Self { reader, partition, names }))
    }
}

impl Source for PartitionedSource {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(mut chunk) = self.reader.next_chunk()? else { return Ok(None) };
        chunk.decoder = Arc::new(PartitionedDecoder {
            decoder: chunk.decoder,
            partition: self.partition.clone(),
            names: self.names.clone(),
        });
        Ok(Some(chunk))
    }
}

struct PartitionedDecoder {
    decoder: Arc<dyn Decoder>,
    partition: Arc<Partition>,
    names: Arc<FieldNames>,
}

impl Decoder for PartitionedDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let mut batch = self.decoder.decode(payload)?;
        self.partition
            .add_fields(&mut batch, &self.names)
            .context(Error::malformed, &batch.source)?;
        Ok(batch)
    }
}
