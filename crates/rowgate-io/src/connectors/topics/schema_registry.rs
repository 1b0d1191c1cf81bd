//! Avro messages in Confluent's wire format, and the schema registry that they refer to.
//!
//! A message is a zero byte, a four-byte big-endian schema ID, and one Avro record.

use std::{
    collections::HashMap,
    fmt::Display,
    ops::Range,
    sync::{Arc, Mutex},
};

use arrow::{
    array::{ArrayRef, RecordBatch, StructArray},
    datatypes::{Field, Schema},
};
use arrow_avro::{
    reader::ReaderBuilder,
    schema::{
        AvroSchema, Fingerprint, FingerprintAlgorithm, FingerprintStrategy, SCHEMA_METADATA_KEY,
        SchemaStore,
    },
    writer::{WriterBuilder, format::AvroSoeFormat},
};
use reqwest::header::CONTENT_TYPE;
use rowgate_core::{batch::render::Renderer, lock_mutex, records::Rows};
use serde_json::{Value, json};

use crate::{
    connectors::http::send_with_retry,
    error::{Context, Error, Result},
    formats::avro::{validate_field_names, validate_time_precision},
};

/// The registry's `error_code` for an unknown schema ID. A wrong URL has a different code.
const SCHEMA_NOT_FOUND: u32 = 40403;

/// The name that replaces the registry's URL in errors, since the URL can contain a password.
const REGISTRY_NAME: &str = "the schema registry";

/// The number of subgroups into which a group of messages that fails to decode is split for retry.
const SPLIT_FACTOR: usize = 8;

/// Returns whether `value` starts with the magic byte and a schema ID.
pub fn has_confluent_framing(value: &[u8]) -> bool {
    parse_schema_id(value).is_some()
}

fn parse_schema_id(value: &[u8]) -> Option<u32> {
    let id_bytes = value.strip_prefix(&[0])?.first_chunk()?;
    Some(u32::from_be_bytes(*id_bytes))
}

/// A caching client for a Confluent schema registry.
pub struct SchemaRegistry {
    /// A user name and a password in the URL are sent as HTTP basic authentication.
    url: String,
    /// The JSON text of the fetched and registered schemas. An ID's schema is immutable.
    schemas: Mutex<HashMap<u32, String>>,
}

impl SchemaRegistry {
    pub fn new(url: &str) -> Self {
        Self { url: url.trim_end_matches('/').to_owned(), schemas: Mutex::default() }
    }

    /// Replaces each Avro value in `bytes` with its JSON, and updates `spans` to match.
    ///
    /// Returns the reject reason for each row that could not be decoded. Those values are unchanged.
    pub fn convert_to_json(
        &self,
        bytes: &mut Vec<u8>,
        spans: &mut [Range<u32>],
    ) -> Result<HashMap<usize, String>> {
        let values: Vec<_> =
            spans.iter().map(|span| &bytes[span.start as usize..span.end as usize]).collect();
        let DecodedValues { json_values, failures } = self.decode_values(&values)?;

        let mut converted = Vec::with_capacity(bytes.len() * 2);
        for ((span, value), json) in spans.iter_mut().zip(&values).zip(&json_values) {
            span.start = converted.len() as u32;
            converted.extend_from_slice(json.as_ref().map_or(value, String::as_bytes));
            span.end = converted.len() as u32;
            converted.push(b'\n');
        }
        *bytes = converted;
        Ok(failures)
    }

    /// Decodes the Avro messages among `values`, in one batch for each schema where possible.
    fn decode_values(&self, values: &[&[u8]]) -> Result<DecodedValues> {
        let mut rows_by_schema = HashMap::<u32, Vec<usize>>::new();
        for (row, value) in values.iter().enumerate() {
            if let Some(schema_id) = parse_schema_id(value) {
                rows_by_schema.entry(schema_id).or_default().push(row);
            }
        }

        let mut json_values = vec![None; values.len()];
        let mut failures = HashMap::new();
        let mut pending_groups: Vec<_> =
            rows_by_schema.iter().map(|(schema_id, rows)| (*schema_id, &rows[..])).collect();
        while let Some((schema_id, rows)) = pending_groups.pop() {
            let group: Vec<_> = rows.iter().map(|row| values[*row]).collect();
            match self.decode_group(schema_id, &group) {
                Ok(Some(renderer)) => {
                    for (index, row) in rows.iter().enumerate() {
                        json_values[*row] = renderer.render_text(index);
                    }
                }
                Ok(None) if rows.len() > 1 => {
                    let subgroups = rows.chunks(rows.len().div_ceil(SPLIT_FACTOR));
                    pending_groups.extend(subgroups.map(|subgroup| (schema_id, subgroup)));
                }
                Ok(None) => {
                    failures.insert(rows[0], "not valid Avro for its schema".to_owned());
                }
                Err(Error::IncompatibleData(reason)) => {
                    failures.extend(rows.iter().map(|row| (*row, reason.clone())));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(DecodedValues { json_values, failures })
    }

    /// Decodes `values`, which all have `schema_id`. Returns `None` if any of them is invalid.
    fn decode_group(&self, schema_id: u32, values: &[&[u8]]) -> Result<Option<Renderer>> {
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store
            .set(Fingerprint::Id(schema_id), AvroSchema::new(self.fetch_schema(schema_id)?))
            .context(Error::malformed, format_args!("schema {schema_id}"))?;
        let mut decoder = ReaderBuilder::new()
            .with_batch_size(values.len() + 1)
            .with_writer_schema_store(store)
            .build_decoder()
            .map_err(|error| Error::IncompatibleData(format!("schema {schema_id}: {error}")))?;

        for value in values {
            if !decoder.decode(value).is_ok_and(|consumed| consumed == value.len()) {
                return Ok(None);
            }
        }
        match decoder.flush() {
            Ok(Some(batch)) if batch.num_rows() == values.len() => {
                let records: ArrayRef = Arc::new(StructArray::from(batch));
                Ok(Some(Renderer::new(&records)))
            }
            _ => Ok(None),
        }
    }

    /// Registers the schema of `rows` under `subject`, and appends each row to `bytes` as a message.
    ///
    /// Returns the span of each message in `bytes`.
    pub fn encode_rows(
        &self,
        subject: &str,
        rows: &dyn Rows,
        bytes: &mut Vec<u8>,
    ) -> Result<Vec<Range<usize>>> {
        let arrays = rows.to_arrays().map_err(Error::IncompatibleData)?;
        let names = rows.header().all_names();
        let fields: Vec<_> = names
            .into_iter()
            .zip(&arrays)
            .map(|(name, array)| Field::new(name, array.data_type().clone(), true))
            .collect();
        let schema = Schema::new(fields);
        validate_field_names(&schema)?;

        let avro_schema = build_avro_schema(&schema)?;
        let schema_id = self.register_schema(subject, &avro_schema)?;
        let schema =
            schema.with_metadata(HashMap::from([(SCHEMA_METADATA_KEY.to_owned(), avro_schema)]));
        let batch =
            RecordBatch::try_new(Arc::new(schema.clone()), arrays).map_err(convert_encode_error)?;
        validate_time_precision(&batch)?;

        let mut encoder = WriterBuilder::new(schema)
            .with_fingerprint_strategy(FingerprintStrategy::Id(schema_id))
            .build_encoder::<AvroSoeFormat>()
            .map_err(convert_encode_error)?;
        encoder.encode(&batch).map_err(convert_encode_error)?;

        let mut spans = Vec::with_capacity(batch.num_rows());
        for message in encoder.flush().iter() {
            let start = bytes.len();
            bytes.extend_from_slice(&message);
            spans.push(start..bytes.len());
        }
        Ok(spans)
    }

    /// Returns the JSON text of the schema with `schema_id`, from the cache if possible.
    ///
    /// Fails with [`Error::IncompatibleData`] if the schema is unknown or unsupported.
    fn fetch_schema(&self, schema_id: u32) -> Result<String> {
        let mut schemas = lock_mutex(&self.schemas);
        if let Some(schema) = schemas.get(&schema_id) {
            return Ok(schema.clone());
        }

        let response = self.send_request(&format!("schemas/ids/{schema_id}"), None)?;
        let is_avro = response["schemaType"].as_str().is_none_or(|name| name == "AVRO");
        let is_self_contained = response["references"].as_array().is_none_or(Vec::is_empty);
        match response["schema"].as_str() {
            Some(schema) if is_avro && is_self_contained => {
                tracing::debug!(schema_id, "fetched a schema from the registry");
                schemas.insert(schema_id, schema.to_owned());
                Ok(schema.to_owned())
            }
            _ => Err(Error::IncompatibleData(format!(
                "schema {schema_id} is not Avro, or refers to other schemas"
            ))),
        }
    }

    /// Returns the ID of `schema`, which is registered under `subject` unless it is cached.
    fn register_schema(&self, subject: &str, schema: &str) -> Result<u32> {
        let mut schemas = lock_mutex(&self.schemas);
        if let Some((schema_id, _)) = schemas.iter().find(|(_, cached)| *cached == schema) {
            return Ok(*schema_id);
        }

        let path = format!("subjects/{subject}/versions");
        let response = self.send_request(&path, Some(json!({"schema": schema})))?;
        let Some(schema_id) = response["id"].as_u64() else {
            let message = format!("{path}: the response has no `id`");
            return Err(Error::service(message).within(REGISTRY_NAME));
        };
        tracing::info!(subject, schema_id, "registered a schema");
        schemas.insert(schema_id as u32, schema.to_owned());
        Ok(schema_id as u32)
    }

    /// Posts `body` to `path`, or gets `path` if `body` is `None`. Returns the JSON response.
    fn send_request(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let url = format!("{}/{path}", self.url);
        let response = send_with_retry(|client| match &body {
            Some(body) => Ok(client
                .post(&url)
                .header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")
                .body(body.to_string())),
            None => Ok(client.get(&url)),
        })
        .map_err(|error| error.within(REGISTRY_NAME))?;

        let response_body = response.parse_json_or_null();
        if response.status == 200 {
            return Ok(response_body);
        }

        let error = if response_body["error_code"] == SCHEMA_NOT_FOUND {
            Error::IncompatibleData(format!("{path} does not exist"))
        } else {
            let message = response_body["message"].as_str().unwrap_or("the request failed");
            Error::service(format!("{path}: {message} (status {})", response.status))
        };
        Err(error.within(REGISTRY_NAME))
    }
}

struct DecodedValues {
    /// The JSON of each row, or `None` if the row is not valid Avro.
    json_values: Vec<Option<String>>,
    /// The reject reason of each row that has Confluent framing but could not be decoded.
    failures: HashMap<usize, String>,
}

/// Returns the JSON text of the Avro schema for `schema`.
fn build_avro_schema(schema: &Schema) -> Result<String> {
    let avro_schema = AvroSchema::try_from(schema).map_err(convert_encode_error)?;
    let mut json: Value =
        serde_json::from_str(&avro_schema.json_string).map_err(convert_encode_error)?;

    // With null defaults, adding a field is a backward-compatible schema change.
    if let Some(fields) = json["fields"].as_array_mut() {
        for field in fields {
            field["default"] = Value::Null;
        }
    }
    Ok(json.to_string())
}

fn convert_encode_error(error: impl Display) -> Error {
    Error::unsupported(format!(
        "failed to encode the records as Avro: {error}; set `format=json` to write JSON"
    ))
}
