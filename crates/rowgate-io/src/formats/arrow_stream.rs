//! The Arrow IPC streaming format, in which the stages of a pipeline exchange data sets.

use std::io::{self, BufReader, Cursor, Read};

use arrow::{
    array::RecordBatch,
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{Message, reader::StreamReader, root_as_message, writer::StreamWriter},
};

use super::{block_limit::BlockLimit, typed_writer::ArrayEncoder};
use crate::{
    error::{Context, Error, Result},
    location::Location,
    source::{
        ReadSettings, Source,
        typed::{ColumnMask, ThreadedSource, send_batches},
    },
    storage::{read::open_byte_stream, target::Target},
};

/// The marker that precedes the length of a message, except in the legacy format.
const CONTINUATION_MARKER: [u8; 4] = [0xff; 4];

pub fn open_reader(location: &Location, settings: &ReadSettings) -> Result<Box<dyn Source>> {
    let bytes = open_byte_stream(location, &settings.bytes_read)?;
    let settings = settings.clone();
    ThreadedSource::spawn(location.to_string().into(), move |name, sender| {
        let mut messages = BoundedMessages {
            input: BufReader::new(bytes),
            message: Cursor::default(),
            limit: BlockLimit::new(&settings),
        };
        let file_schema = messages.peek_schema().map_err(|error| error.within(&name))?;
        let mask = ColumnMask::new(&file_schema, &settings);
        let schema = mask.mask_schema(&file_schema);

        let projection = (!mask.selects_all()).then(|| mask.selected_indexes().to_vec());
        let stream =
            StreamReader::try_new(messages, projection).context(convert_read_error, &name)?;
        let batches = stream.map(|batch| {
            let batch = batch.context(convert_read_error, &name)?;
            mask.expand_batch(&schema, batch).context(Error::internal, &name)
        });
        send_batches(name.clone(), schema.clone(), batches, false, &settings, sender)
    })
}

/// Recovers the error of [`BoundedMessages`] from the library's wrapper.
fn convert_read_error(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, source) => source.downcast().unwrap_or_else(Error::io),
        other => Error::malformed(other),
    }
}

/// Forwards a stream one message at a time, after checking each message's decompressed size.
struct BoundedMessages<R> {
    input: R,
    /// The message being forwarded, or an empty vector between messages.
    message: Cursor<Vec<u8>>,
    limit: BlockLimit,
}

impl<R: Read> BoundedMessages<R> {
    /// Parses the stream's first message, which is still forwarded by the next read.
    fn peek_schema(&mut self) -> Result<SchemaRef> {
        self.message = Cursor::new(self.read_message()?);
        let reader = StreamReader::try_new(self.message.get_ref().as_slice(), None);
        Ok(reader.map_err(convert_read_error)?.schema())
    }

    /// Reads the next message, with its length prefix and its body.
    fn read_message(&mut self) -> Result<Vec<u8>> {
        let mut message = Vec::new();
        if self.append_bytes(4, &mut message)? == CONTINUATION_MARKER {
            self.append_bytes(4, &mut message)?;
        }
        let header_length =
            u32::from_le_bytes(*message.last_chunk().expect("four bytes were read"));
        if header_length == 0 {
            return Ok(message);
        }

        let header = self.append_bytes(header_length.into(), &mut message)?.to_vec();
        let header = root_as_message(&header)
            .map_err(|_| Error::malformed("an Arrow IPC message has an invalid header"))?;
        let body = self.append_bytes(header.bodyLength() as u64, &mut message)?;
        self.limit.check_size(sum_decompressed_sizes(&header, body))?;
        Ok(message)
    }

    /// Appends `length` bytes of the input to `message`, and returns them.
    fn append_bytes<'m>(&mut self, length: u64, message: &'m mut Vec<u8>) -> Result<&'m [u8]> {
        self.limit.check_size(length)?;
        let start = message.len();
        let byte_count =
            self.input.by_ref().take(length).read_to_end(message).map_err(Error::io)?;
        if byte_count as u64 != length {
            let reason = "the Arrow stream has no end-of-stream marker, so it may be truncated";
            return Err(Error::malformed(reason));
        }
        Ok(&message[start..])
    }
}

impl<R: Read> Read for BoundedMessages<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.message.get_ref().is_empty() && !buffer.is_empty() {
            // Never `UnexpectedEof`, which the library treats as the end of the stream.
            self.message = Cursor::new(self.read_message().map_err(io::Error::other)?);
        }

        let byte_count = self.message.read(buffer)?;
        if self.message.position() == self.message.get_ref().len() as u64 {
            self.message = Cursor::default();
        }
        Ok(byte_count)
    }
}

/// Each compressed buffer starts with its decompressed size. Returns 0 for an uncompressed message.
fn sum_decompressed_sizes(header: &Message<'_>, body: &[u8]) -> u64 {
    let batch =
        header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());

    let mut total_bytes: u64 = 0;
    for buffer in buffers.into_iter().flatten().filter(|buffer| buffer.length() > 0) {
        if let Some(prefix) = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk) {
            total_bytes = total_bytes.saturating_add(i64::from_le_bytes(*prefix).max(0) as u64);
        }
    }
    total_bytes
}

/// Encodes an uncompressed Arrow stream.
#[derive(Default)]
pub struct Encoder {
    /// Set by `start`.
    writer: Option<StreamWriter<Vec<u8>>>,
}

impl Encoder {
    /// Calls `write`, and moves the bytes that it produces to `target`.
    fn write_and_drain(
        &mut self,
        target: &mut Target,
        write: impl FnOnce(&mut StreamWriter<Vec<u8>>) -> arrow::error::Result<()>,
    ) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        write(writer).map_err(Error::unsupported)?;
        target.write_bytes(writer.get_ref())?;
        writer.get_mut().clear();
        Ok(())
    }
}

impl ArrayEncoder for Encoder {
    fn start(&mut self, schema: &SchemaRef) -> Result<()> {
        self.writer = Some(StreamWriter::try_new(Vec::new(), schema).map_err(Error::unsupported)?);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch, target: &mut Target) -> Result<()> {
        self.write_and_drain(target, |writer| writer.write(&batch))
    }

    fn finish(&mut self, target: &mut Target) -> Result<()> {
        self.write_and_drain(target, StreamWriter::finish)
    }
}
