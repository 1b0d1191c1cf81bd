//! Streams a table or a query as binary `COPY` data, which worker threads decode.

use std::{pin::Pin, sync::Arc};

use futures_util::StreamExt;
use rowgate_core::batch::Batch;
use tokio_postgres::{Client, CopyOutStream, Statement};

use super::{binary::decode_rows, connect, run_request, wire_format::WireFormat};
use crate::{
    database::{ServerUrl, into_database_error},
    error::{Error, Result},
    source::{
        Chunk, Decoder, Payload, ReadSettings, Source, SourceDiagnostic, typed::TypedDecoder,
    },
};

/// The size of the `COPY` header: the signature, the flags, and the length of an empty extension.
const HEADER_BYTES: usize = 19;

/// Makes the text of dates and intervals independent of the session's settings. `ISO` alone keeps
/// the session's order of day and month for the query's own literals.
const SET_PORTABLE_OUTPUT_STYLES: &str = "set local datestyle = 'ISO';
    select set_config('intervalstyle', 'postgres', true) where current_setting('intervalstyle') = 'sql_standard'";

struct CopySource {
    /// Keeps the connection open.
    _client: Client,
    /// `None` after the last row.
    rows: Option<Pin<Box<CopyOutStream>>>,
    /// [`HEADER_BYTES`] before the first message, and zero after it.
    remaining_header_bytes: usize,
    decoder: Arc<CopyDecoder>,
    /// Sent with the first chunk.
    diagnostics: Vec<SourceDiagnostic>,
    chunk_bytes: usize,
}

struct CopyDecoder {
    typed: TypedDecoder,
    columns: Vec<(String, WireFormat)>,
}

pub fn open_source(
    url: &ServerUrl,
    source_name: Arc<str>,
    query: &str,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    let add_location = |error| into_database_error(error, &source_name);
    let client = connect(url).map_err(add_location)?;
    let statement = prepare_read_only(&client, query).map_err(add_location)?;
    let columns: Vec<_> = statement
        .columns()
        .iter()
        .map(|column| {
            let format = WireFormat::from_type(column.type_(), column.type_modifier());
            (column.name().to_owned(), format)
        })
        .collect();
    let rows = start_copy(&client, query, &columns).map_err(add_location)?;

    let names: Vec<_> = columns.iter().map(|(name, _)| name.clone()).collect();
    let (typed, diagnostics) = TypedDecoder::new(source_name, &names, false, settings)?;
    for (index, (column, (_, format))) in statement.columns().iter().zip(&columns).enumerate() {
        if matches!(format, WireFormat::Unsupported) {
            typed.ensure_column_unused(index, column.name(), column.type_().name(), settings)?;
        }
    }

    Ok(Box::new(CopySource {
        _client: client,
        rows: Some(Box::pin(rows)),
        remaining_header_bytes: HEADER_BYTES,
        decoder: Arc::new(CopyDecoder { typed, columns }),
        diagnostics,
        chunk_bytes: settings.chunk_bytes,
    }))
}

/// Begins a read-only transaction, and prepares `query` in it.
fn prepare_read_only(client: &Client, query: &str) -> Result<Statement> {
    // A synchronized scan of a large table may start in its middle, which changes the row order.
    run_request(client.batch_execute("begin read only; set local synchronize_seqscans = off"))?;
    run_request(client.prepare(query))
}

/// Starts a binary `COPY` of `query`, with each of its `columns` in its wire format.
fn start_copy(
    client: &Client,
    query: &str,
    columns: &[(String, WireFormat)],
) -> Result<CopyOutStream> {
    let aliases: Vec<_> = (0..columns.len()).map(|index| format!("c{index}")).collect();
    let expressions: Vec<_> = aliases
        .iter()
        .zip(columns)
        .map(|(alias, (_, format))| format.format_select_expression(alias))
        .collect();

    let has_text_conversion = expressions != aliases;
    if has_text_conversion {
        run_request(client.batch_execute(SET_PORTABLE_OUTPUT_STYLES))?;
    }

    let statement = format!(
        "copy (select {} from ({query}\n) as q({})) to stdout (format binary)",
        expressions.join(", "),
        aliases.join(", ")
    );
    run_request(client.copy_out(&statement))
}

impl Source for CopySource {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(rows) = &mut self.rows else { return Ok(None) };

        // The protocol sends each row as one message, so a chunk contains only whole rows.
        let mut bytes = Vec::with_capacity(self.chunk_bytes + 1024);
        let is_finished = run_request(async {
            while bytes.len() < self.chunk_bytes {
                let Some(message) = rows.next().await.transpose()? else { return Ok(true) };
                let row_offset = std::mem::take(&mut self.remaining_header_bytes);
                bytes.extend_from_slice(message.get(row_offset..).unwrap_or_default());
            }
            Ok(false)
        })
        .map_err(|error| into_database_error(error, &self.decoder.typed.source))?;
        if is_finished {
            self.rows = None;
        }

        let chunk = Chunk::new(Payload { bytes, ..Payload::default() }, self.decoder.clone());
        Ok(Some(Chunk { diagnostics: std::mem::take(&mut self.diagnostics), ..chunk }))
    }
}

impl Decoder for CopyDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let Some(record_batch) = decode_rows(&payload.bytes, &self.columns) else {
            let error = Error::malformed("the server sent invalid binary COPY data");
            return Err(error.within(&self.typed.source));
        };
        self.typed.build_batch(record_batch)
    }
}
