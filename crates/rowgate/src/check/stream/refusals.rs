//! Isolates the records that a sink rejects, so that a poison message does not stop the stream.
//!
//! A chunk is first appended as a whole. If the sink rejects it, the chunk is bisected, which
//! preserves the order of the accepted records.

use std::{cell::RefCell, sync::Arc};

use rowgate_core::{
    Checked, Refusal,
    batch::{Envelope, build_inverted_mask, build_mask},
    contract::{Severity, UnknownFields},
    formatting::truncate_text,
    output::{Rejects, Violations},
    records::{
        CleanRows, Escaping, Header, MessageOrigins, RAW_COLUMN, REASON_COLUMN, Row, Rows,
        SOURCE_COLUMN,
    },
    result::{DatasetViolation, Sample},
    types::{Tag, Value},
};
use rowgate_io::{Append, Error, Result, Sink};

/// The maximum length of the reason in a stub, in characters.
const MAX_STUB_REASON_LENGTH: usize = 200;
/// The maximum size of the message key that a stub retains. A compacted topic requires a key.
const MAX_STUB_KEY_BYTES: usize = 256;

/// Appends `encoded` to `sink`. Returns the sink's message if it rejected the records and stored none.
fn try_append(sink: &dyn Sink, encoded: Result<Append<'_>>) -> Result<Option<String>> {
    let append = match encoded {
        Err(Error::IncompatibleData(message)) => return Ok(Some(message)),
        encoded => encoded?,
    };
    match append() {
        Err(Error::IncompatibleData(message)) if sink.has_atomic_appends() => Ok(Some(message)),
        result => result.map(|()| None),
    }
}

/// Recursively retries each half of `rows`, which the sink rejected with `message`.
///
/// `append_rows` returns the sink's message for a rejection. `on_rejected` is called for each row
/// that is rejected individually.
fn bisect_rows(
    rows: &[usize],
    message: String,
    append_rows: &mut dyn FnMut(&[usize]) -> Result<Option<String>>,
    on_rejected: &mut dyn FnMut(usize, String) -> Result<()>,
) -> Result<()> {
    match rows {
        [] => Err(Error::IncompatibleData(message)),
        [row] => on_rejected(*row, message),
        _ => {
            let (left, right) = rows.split_at(rows.len() / 2);
            for half in [left, right] {
                if let Some(message) = append_rows(half)? {
                    bisect_rows(half, message, append_rows, on_rejected)?;
                }
            }
            Ok(())
        }
    }
}

/// Appends the clean records that `sink` accepts, and returns the others in row order.
///
/// Fails with [`Error::IncompatibleData`] if the sink rejects even an empty batch, as it does when
/// a table has no column for a declared field.
pub fn append_clean(
    sink: &dyn Sink,
    encoded: Result<Append<'_>>,
    checked: &Checked<'_>,
) -> Result<Vec<Refusal>> {
    let Some(message) = try_append(sink, encoded)? else { return Ok(Vec::new()) };

    let keeps_unknown = checked.plan.contract.unknown_fields == UnknownFields::Keep;
    let mut append_rows = |rows: &[usize]| {
        let mask = build_mask(checked.valid.len(), rows.iter().copied());
        try_append(
            sink,
            sink.encode(&CleanRows::from_converted(&checked.data, &mask, keeps_unknown)),
        )
    };
    if let Some(message) = append_rows(&[])? {
        return Err(Error::IncompatibleData(message));
    }

    let rows: Vec<usize> = checked.valid.set_indices().collect();
    let mut refusals = Vec::new();
    bisect_rows(&rows, message, &mut append_rows, &mut |row, message| {
        refusals.push(Refusal::new(row, &message));
        Ok(())
    })?;
    tracing::warn!(record_count = refusals.len(), "--out rejected records, which go to --rejects");
    Ok(refusals)
}

/// Appends the rejects, with a substitute for each one that `sink` cannot store.
pub fn append_rejects(
    sink: &dyn Sink,
    encoded: Result<Append<'_>>,
    checked: &mut Checked<'_>,
) -> Result<()> {
    let Some(message) = try_append(sink, encoded)? else { return Ok(()) };

    let valid = checked.valid.clone();
    let rows: Vec<usize> = (!&valid).set_indices().collect();
    let checked = RefCell::new(checked);
    let mut append_rows = |rows: &[usize]| {
        let mut checked = checked.borrow_mut();
        // `Rejects` selects the rows that are not set in `valid`, so override that mask temporarily.
        checked.valid = build_inverted_mask(valid.len(), rows.iter().copied());
        let encoded = sink.encode(&Rejects::new(&checked));
        checked.valid = valid.clone();
        try_append(sink, encoded)
    };
    bisect_rows(&rows, message, &mut append_rows, &mut |row, _| {
        append_substitute(sink, &checked.borrow(), row)
    })
}

/// Appends the reject at `row` with its full text in `_raw`. If the sink cannot store that either,
/// appends a stub that refers to its Kafka offset.
fn append_substitute(sink: &dyn Sink, checked: &Checked<'_>, row: usize) -> Result<()> {
    let batch = &checked.data.batch;
    let envelope = batch.envelopes.as_ref().map(|envelopes| &envelopes[row]);
    let mut substitute = RawReject {
        source: batch.source.clone(),
        envelopes: batch.envelopes.clone(),
        envelope_index: row,
        reason: checked.format_reasons(row).replace('\0', "\\x00"),
        raw_text: batch.record_text(row).to_owned(),
    };
    let Some(message) = try_append(sink, sink.encode(&substitute))? else { return Ok(()) };

    let Some(envelope) = envelope.filter(|envelope| envelope.partition_offset.is_some()) else {
        let origin = envelope
            .map_or(batch.source.to_string(), |envelope| envelope.format_origin(&batch.source));
        return Err(Error::unsupported(format!(
            "--rejects cannot store a record from {origin}, and the record cannot be read again \
             later: {message}; use a file for --rejects"
        )));
    };

    tracing::warn!(
        origin = envelope.format_origin(&batch.source),
        "replacing a reject with a stub"
    );
    let key = envelope.key.clone().filter(|key| key.len() <= MAX_STUB_KEY_BYTES);
    substitute.envelopes = Some(Arc::new([Envelope {
        key,
        partition_offset: envelope.partition_offset,
        ..Envelope::default()
    }]));
    substitute.envelope_index = 0;
    substitute.reason = truncate_text(&substitute.reason, MAX_STUB_REASON_LENGTH);
    // The text is not valid JSON, so a replay rejects the stub again.
    substitute.raw_text =
        format!("({} bytes omitted; see {SOURCE_COLUMN})", substitute.raw_text.len());
    match try_append(sink, sink.encode(&substitute))? {
        Some(message) => Err(Error::unsupported(message)),
        None => Ok(()),
    }
}

/// A single reject that has only the metadata columns: its source, its reason and its raw text.
struct RawReject {
    source: Arc<str>,
    /// `None` unless the record was a message.
    envelopes: Option<Arc<[Envelope]>>,
    envelope_index: usize,
    reason: String,
    raw_text: String,
}

impl Rows for RawReject {
    fn row_count(&self) -> usize {
        1
    }

    fn header(&self) -> Header {
        let added_names: &[&str] = if self.envelopes.is_some() {
            &[SOURCE_COLUMN, REASON_COLUMN, RAW_COLUMN]
        } else {
            &[REASON_COLUMN, RAW_COLUMN]
        };
        Header { added_names, may_have_more_columns: true, ..Header::default() }
    }

    fn visit_rows(&self, _delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        let origin = self
            .envelopes
            .as_ref()
            .map(|envelopes| envelopes[self.envelope_index].format_origin(&self.source));
        let texts = origin.iter().chain([&self.reason, &self.raw_text]);
        visit(Row::Values(&texts.map(|text| Value::new(Tag::Text, text)).collect::<Vec<_>>()));
    }

    fn escaping(&self) -> Escaping {
        Escaping::Reversible
    }

    fn origins(&self) -> Option<MessageOrigins> {
        Some(MessageOrigins {
            source: self.source.clone(),
            envelopes: self.envelopes.clone()?,
            rows: vec![self.envelope_index],
            are_rejects: true,
        })
    }
}

/// Appends the violations. One that `sink` cannot store is retried without its value, and with a
/// truncated message.
pub fn append_violations(
    sink: &dyn Sink,
    encoded: Result<Append<'_>>,
    checked: &mut Checked<'_>,
) -> Result<()> {
    if try_append(sink, encoded)?.is_none() {
        return Ok(());
    }

    let mut appended = Vec::new();
    for failure in std::mem::take(&mut checked.failures) {
        // `Violations` encodes every entry of `failures`, so move one entry in at a time.
        checked.failures.push(failure);
        if try_append(sink, sink.encode(&Violations::Records(checked)))?.is_some() {
            let failure = &checked.failures[0];
            let rule = checked.rule(failure);
            let line = checked.data.batch.build_line_finder()(failure.row as usize);
            let stub = DatasetViolation {
                rule: rule.name.clone(),
                code: checked.code(failure).to_owned(),
                severity: rule.severity,
                sample: build_sample(checked, line, &checked.format_reason(failure)),
            };
            let append_stub = sink.encode(&Violations::Dataset(&[stub]))?;
            append_stub()?;
        }
        appended.append(&mut checked.failures);
    }
    checked.failures = appended;
    Ok(())
}

/// Returns one violation for each record that the clean output rejected.
pub fn list_refusal_violations(checked: &Checked<'_>) -> Vec<DatasetViolation> {
    let mut find_line = checked.data.batch.build_line_finder();
    let to_violation = |refusal: &Refusal| DatasetViolation {
        rule: Refusal::RULE_NAME.to_owned(),
        code: Refusal::RULE_NAME.to_owned(),
        severity: Severity::Error,
        sample: build_sample(checked, find_line(refusal.row), &refusal.reason),
    };
    checked.refusals.iter().map(to_violation).collect()
}

/// Builds a sample that every sink can store: it has no value, and a short message without NUL.
fn build_sample(checked: &Checked<'_>, line: Option<u64>, reason: &str) -> Sample {
    Sample {
        source: Some(checked.data.batch.source.to_string()),
        line,
        message: truncate_text(reason, MAX_STUB_REASON_LENGTH).replace('\0', "\\x00"),
        ..Sample::default()
    }
}
