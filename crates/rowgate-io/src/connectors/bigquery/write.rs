//! Buffers rows in a temporary file as JSON Lines, and commits them with one atomic load job.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    time::Duration,
};

use arrow::datatypes::DataType;
use base64::prelude::*;
use bytes::Bytes;
use rowgate_core::{
    json::{quote_string, write_compact, write_string},
    types::Zone,
};
use serde_json::{Value, json};

use super::{
    BigQueryConnector, create_client, generate_request_id, percent_encode, schema::FieldSchema,
};
use crate::{
    connectors::{
        google::{GoogleClient, parse_response},
        http::HttpResponse,
    },
    database::{
        Column, ColumnDefinition, InsertValue, LoadSession, Table, TableColumns, TableName,
        Transaction, TypeFamily,
    },
    error::{Context, Error, Result},
    sink::LoadMode,
};

/// The size of each request of an upload. It must be a multiple of 256 KiB.
const UPLOAD_CHUNK_BYTES: u64 = 8 << 20;

/// The HTTP status with which the service asks for the rest of a resumable upload.
const RESUME_INCOMPLETE: u16 = 308;

/// The maximum number of consecutive upload requests that store no bytes.
const MAX_STALLED_REQUESTS: u32 = 5;

const INITIAL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The load of a single table.
struct BigQueryLoadSession {
    client: GoogleClient,
    connector: BigQueryConnector,
    dataset_id: String,
    table_id: String,
    rows_file: File,
    /// The directory of `rows_file`, for error messages.
    temp_directory: PathBuf,
    /// The schema with which the job creates the table, or `None` if the table exists.
    new_columns: Option<Vec<Value>>,
    /// Whether the job replaces the table's rows.
    is_replacing: bool,
    /// The number of rows in the table when it was opened.
    initial_row_count: u64,
}

pub fn open_load_session(
    connector: &BigQueryConnector,
    table: &TableName,
    temp_directory: PathBuf,
) -> Result<Box<dyn LoadSession>> {
    let client = create_client()?;
    let rows_file =
        tempfile::tempfile_in(&temp_directory).context(Error::io, temp_directory.display())?;
    Ok(Box::new(BigQueryLoadSession {
        client,
        connector: connector.clone(),
        dataset_id: table.schema.clone().unwrap_or_else(|| connector.dataset.clone()),
        table_id: table.name.clone(),
        rows_file,
        temp_directory,
        new_columns: None,
        is_replacing: false,
        initial_row_count: 0,
    }))
}

impl BigQueryLoadSession {
    /// Adds `definitions` to the schema of the new table. Fails without adding any if one has an
    /// invalid name.
    fn extend_schema(&mut self, definitions: &[ColumnDefinition]) -> Result<()> {
        let mut names = definitions.iter().map(|definition| &definition.column.name);
        if let Some(name) = names.find(|name| name.contains('`')) {
            return Err(Error::IncompatibleData(format!(
                "BigQuery does not allow the name {name}"
            )));
        }

        let fields = definitions.iter().map(
            |definition| json!({"name": definition.column.name, "type": definition.type_name}),
        );
        self.new_columns.get_or_insert_default().extend(fields);
        Ok(())
    }

    /// Builds the `Job` resource that loads the buffered rows.
    fn build_job(&self, job_id: &str) -> Value {
        // `WRITE_TRUNCATE` would also replace the table's schema and constraints.
        let disposition = if self.is_replacing { "WRITE_TRUNCATE_DATA" } else { "WRITE_APPEND" };
        let project = &self.connector.project;
        let mut load = json!({
            "destinationTable": {
                "projectId": project,
                "datasetId": self.dataset_id,
                "tableId": self.table_id,
            },
            "sourceFormat": "NEWLINE_DELIMITED_JSON",
            "writeDisposition": disposition,
        });
        if let Some(columns) = &self.new_columns {
            load["schema"] = json!({"fields": columns});
        }
        json!({
            "jobReference": {"projectId": project, "jobId": job_id},
            "configuration": {"load": load},
        })
    }

    /// Starts a resumable upload for `job`, and returns its session URL.
    fn start_upload(&self, job: &Value) -> Result<String> {
        let project_path = self.connector.format_project_path();
        let path = format!("upload/{project_path}/jobs?uploadType=resumable");
        let response = self.client.send_json(&path, Some(job))?;
        if let Some(url) = get_header(&response, "location") {
            return Ok(url.to_owned());
        }

        // An error response has a more specific message.
        parse_response::<Value>(&response)?;
        Err(Error::service("the response to the upload request has no `Location` header"))
    }

    /// Uploads the `total_bytes` of buffered rows to `url`, and returns the created job. Each request
    /// resumes at the offset that the service has acknowledged.
    fn upload_rows(&mut self, url: &str, total_bytes: u64) -> Result<Value> {
        let mut offset = 0;
        let mut stalled_count = 0;
        loop {
            let chunk = read_chunk(&mut self.rows_file, offset)
                .context(Error::io, self.temp_directory.display())?;
            let range = if chunk.is_empty() {
                format!("bytes */{total_bytes}")
            } else {
                format!("bytes {offset}-{}/{total_bytes}", offset + chunk.len() as u64 - 1)
            };
            let response = self.client.send(|client| {
                client.put(url).header("content-range", &range).body(chunk.clone())
            })?;

            let acknowledged_bytes = parse_acknowledged_bytes(&response).unwrap_or(0);
            stalled_count = if acknowledged_bytes > offset { 0 } else { stalled_count + 1 };
            offset = acknowledged_bytes;
            if response.status != RESUME_INCOMPLETE || stalled_count > MAX_STALLED_REQUESTS {
                return parse_response(&response);
            }
        }
    }

    /// Polls `job` until it is done, and returns its final state.
    fn wait_for_job(&self, job_id: &str, mut job: Value) -> Result<Value> {
        let location = job["jobReference"]["location"].as_str().unwrap_or_default();
        let project_path = self.connector.format_project_path();
        let path = format!("{project_path}/jobs/{job_id}?location={location}");

        let mut poll_interval = INITIAL_POLL_INTERVAL;
        while job["status"]["state"] != "DONE" {
            std::thread::sleep(poll_interval);
            poll_interval = (poll_interval * 2).min(MAX_POLL_INTERVAL);
            job = self.client.call_api(&path, None).map_err(|error| {
                Error::service(format!(
                    "cannot get the status of the job {job_id}, which may still load the table; \
                     check it before you retry: {error}"
                ))
            })?;
        }
        Ok(job)
    }
}

/// Reads up to [`UPLOAD_CHUNK_BYTES`] of `file` from `offset`.
fn read_chunk(file: &mut File, offset: u64) -> io::Result<Bytes> {
    let mut chunk = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(UPLOAD_CHUNK_BYTES).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}

fn get_header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers.get(name)?.to_str().ok()
}

/// Returns the number of stored bytes, from a header such as `Range: bytes=0-262143`.
fn parse_acknowledged_bytes(response: &HttpResponse) -> Option<u64> {
    let last_offset: u64 = get_header(response, "range")?.rsplit('-').next()?.parse().ok()?;
    Some(last_offset + 1)
}

impl LoadSession for BigQueryLoadSession {
    fn transaction(&mut self) -> Option<&mut dyn Transaction> {
        None
    }

    fn open_table(&mut self, _: &Table, _: &LoadMode) -> Result<Option<TableColumns>> {
        let path = format!(
            "{}/datasets/{}/tables/{}",
            self.connector.format_project_path(),
            percent_encode(&self.dataset_id),
            percent_encode(&self.table_id)
        );
        let response = self.client.send_json(&path, None)?;
        if response.status == 404 {
            return Ok(None);
        }

        let mut metadata: Value = parse_response(&response)?;
        self.initial_row_count =
            metadata["numRows"].as_str().and_then(|count| count.parse().ok()).unwrap_or(0);
        let schema: FieldSchema = serde_json::from_value(metadata["schema"].take())
            .context(Error::malformed, "the table's schema")?;
        let columns =
            schema.fields.iter().map(|field| (field.name.clone(), field.to_type_family()));
        Ok(Some(columns.collect()))
    }

    fn map_column_type(&self, data_type: &DataType) -> (String, TypeFamily) {
        let type_name = match data_type {
            DataType::Decimal128(precision, scale @ 0..=9)
                if i16::from(*precision) - i16::from(*scale) <= 29 =>
            {
                "NUMERIC"
            }
            DataType::Boolean => "BOOL",
            DataType::Date32 => "DATE",
            DataType::Time32(_) | DataType::Time64(_) => "TIME",
            DataType::Timestamp(_, None) => "DATETIME",
            DataType::Timestamp(..) => "TIMESTAMP",
            _ if data_type.is_decimal() || *data_type == DataType::UInt64 => "BIGNUMERIC",
            _ if data_type.is_integer() => "INT64",
            _ if data_type.is_floating() => "FLOAT64",
            _ if data_type.is_binary() => "BYTES",
            _ if data_type.is_nested() => "JSON",
            _ => "STRING",
        };
        (type_name.to_owned(), FieldSchema::from_type_name(type_name).to_type_family())
    }

    fn create_table(&mut self, _: &Table, columns: &[ColumnDefinition]) -> Result<bool> {
        self.extend_schema(columns)?;
        Ok(true)
    }

    fn add_column(&mut self, _: &Table, definition: &ColumnDefinition) -> Result<()> {
        self.extend_schema(std::slice::from_ref(definition))
    }

    /// The connector rejects `--replace-where`, so there is no predicate. BigQuery does not enforce
    /// foreign keys, so nothing cascades.
    fn delete_rows(&mut self, _: &Table, _: Option<&str>) -> Result<u64> {
        self.is_replacing = true;
        Ok(self.initial_row_count)
    }

    fn insert_rows(
        &mut self,
        _: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
        _: &Zone,
    ) -> Result<u64> {
        let keys: Vec<_> = columns.iter().map(|column| quote_string(&column.name) + ":").collect();
        let mut lines = Vec::new();
        for row in values.chunks(columns.len()) {
            for (index, (value, column)) in row.iter().zip(columns).enumerate() {
                lines.push(if index == 0 { b'{' } else { b',' });
                lines.extend_from_slice(keys[index].as_bytes());
                write_value(value, column.family, &mut lines);
            }
            lines.extend_from_slice(b"}\n");
        }

        self.rows_file.write_all(&lines).context(Error::io, self.temp_directory.display())?;
        Ok((values.len() / columns.len()) as u64)
    }

    /// A load job has no prepare phase.
    fn prepare_commit(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let total_bytes =
            self.rows_file.stream_position().context(Error::io, self.temp_directory.display())?;
        if total_bytes == 0 && self.new_columns.is_none() && !self.is_replacing {
            return Ok(());
        }

        let job_id = format!("rowgate_{}", generate_request_id());
        tracing::info!(job_id, total_bytes, "starting a BigQuery load job");
        let url = self.start_upload(&self.build_job(&job_id))?;
        let job = self.upload_rows(&url, total_bytes)?;
        let job = self.wait_for_job(&job_id, job)?;

        // The job's own error message is omitted, because it quotes values.
        match job["status"]["errorResult"]["reason"].as_str() {
            None => Ok(()),
            Some("invalid") => Err(Error::IncompatibleData(format!(
                "the table refuses a value or a column; the job {job_id} says which"
            ))),
            Some(reason) => Err(Error::service(format!("the job {job_id} failed: {reason}"))),
        }
    }
}

/// Appends `value` as JSON, for a column of `family`.
fn write_value(value: &InsertValue<'_>, family: TypeFamily, output: &mut Vec<u8>) {
    match value {
        InsertValue::Null => output.extend_from_slice(b"null"),
        InsertValue::Bytes(bytes) => write_string(output, &BASE64_STANDARD.encode(bytes)),
        InsertValue::Text(_, json) if family == TypeFamily::Json => write_compact(output, json),
        // A number is written as a string too, so that the service does not parse it as a float.
        InsertValue::Text(_, text) => write_string(output, text),
    }
}
