//! The gate, which validates a few records synchronously and records nothing.

use axum::{body::Body, http::header::CONTENT_TYPE, response::IntoResponse};
use rowgate_core::{
    ResultAccumulator,
    json::write_compact,
    output::{Rejects, Violations},
    records::{CleanRows, Rows},
    result::{Problem, RecordCounts, Status},
};
use serde::Serialize;
use serde_json::value::RawValue;

use super::extract::{ApiPath, decode_utf8, read_body};
use crate::{app::AppState, error::ApiError, gate_cache::CachedGate};

const MAX_RECORDS: usize = 10_000;

/// The maximum number of record violations in a response. `omitted_violations` counts the rest.
const MAX_VIOLATIONS: usize = 50_000;

/// The maximum size of a body that is validated on the async worker, which is faster than a thread
/// handoff.
const MAX_INLINE_BODY_BYTES: usize = 32 << 10;

/// The members of the response that precede its arrays of records.
#[derive(Serialize)]
struct ResponseSummary<'a> {
    status: Status,
    records: RecordCounts,
    problems: &'a [Problem],
    notes: &'a [String],
    omitted_violations: usize,
}

/// `POST /api/gate/{name}`
pub async fn validate_records(
    app: AppState,
    ApiPath(name): ApiPath<String>,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let bytes = read_body(body).await?;
    let cached = match app.gates.get_unexpired(&name) {
        Some(cached) => cached,
        None => {
            app.run_blocking(move |app, store| app.gates.load_gate(name, store, app.loader()))
                .await?
        }
    };

    let plan = cached.gate.compiled_plan();
    let can_run_inline =
        bytes.len() <= MAX_INLINE_BODY_BYTES && !plan.may_block() && !plan.reads_clock;
    let response_body = if can_run_inline {
        validate_body(&cached, &bytes)?
    } else {
        tokio::task::spawn_blocking(move || validate_body(&cached, &bytes)).await??
    };
    Ok(([(CONTENT_TYPE, "application/json")], response_body))
}

/// Validates the records in `request_body`, and returns the response body.
fn validate_body(cached: &CachedGate, request_body: &[u8]) -> Result<Vec<u8>, ApiError> {
    let gate = &cached.gate;
    let lines =
        to_json_lines(decode_utf8(request_body)?, gate.compiled_plan().is_array_one_record)?;
    check_record_count(&lines)?;

    let plan = gate.refresh_plan()?;
    let mut checked = gate.check_lines(&plan, &lines)?;
    let mut accumulator = ResultAccumulator::new(&plan);
    accumulator.set_baseline((*cached.baseline).clone());
    accumulator.add_batch(&checked);
    let dataset_violations = accumulator.evaluate_dataset_rules();
    let result = accumulator.finish(plan.contract.threshold);

    let summary = ResponseSummary {
        status: result.status,
        records: result.records,
        problems: &result.problems,
        notes: &result.notes,
        omitted_violations: checked.failures.len().saturating_sub(MAX_VIOLATIONS),
    };
    let mut response = Vec::with_capacity(256 + 2 * lines.len());
    serde_json::to_writer(&mut response, &summary).expect("the summary serializes to JSON");

    // Reopen the object, so that the records are written into it without being parsed again.
    response.pop();
    append_array(&mut response, "clean", &[&CleanRows::new(&checked)]);
    append_array(&mut response, "rejects", &[&Rejects::new(&checked)]);
    // Truncate only the response, because the rejects need every failure for their reasons.
    checked.failures.truncate(MAX_VIOLATIONS);
    append_array(
        &mut response,
        "violations",
        &[&Violations::Records(&checked), &Violations::Dataset(&dataset_violations)],
    );
    response.push(b'}');
    Ok(response)
}

/// Converts `body` to one record per line.
///
/// The items of an array are records unless `is_array_one_record`. A body that is not one JSON
/// value is treated as JSON Lines, in which a malformed line becomes a reject.
fn to_json_lines(body: &str, is_array_one_record: bool) -> Result<Vec<u8>, ApiError> {
    let body = body.trim();
    let mut lines = Vec::with_capacity(body.len() + 1);

    if body.starts_with('[') && !is_array_one_record {
        let records: Vec<&RawValue> = serde_json::from_str(body).map_err(|error| {
            ApiError::bad_request(format!("the array is not valid JSON: {error}"))
        })?;
        for record in records {
            write_compact(&mut lines, record.get());
            lines.push(b'\n');
        }
    } else if body.contains(['\n', '\r'])
        && let Ok(record) = serde_json::from_str::<&RawValue>(body)
    {
        write_compact(&mut lines, record.get());
        lines.push(b'\n');
    } else {
        lines.extend_from_slice(body.as_bytes());
    }
    Ok(lines)
}

fn check_record_count(lines: &[u8]) -> Result<(), ApiError> {
    let record_count =
        lines.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).count();
    if record_count > MAX_RECORDS {
        return Err(ApiError::payload_too_large(format!(
            "the gate accepts at most {MAX_RECORDS} records, but the body has {record_count}; \
             upload a file to /api/checks instead"
        )));
    }
    Ok(())
}

/// Appends `,"name":[…]` to `response`, with the records of each of `sources` as the items.
fn append_array(response: &mut Vec<u8>, name: &str, sources: &[&dyn Rows]) {
    response.extend_from_slice(b",\"");
    response.extend_from_slice(name.as_bytes());
    response.extend_from_slice(b"\":[");

    let start = response.len();
    for rows in sources {
        if rows.row_count() > 0 {
            rows.write_json_lines(response);
        }
    }
    // Turn the line terminators into commas, and remove the last one.
    for byte in &mut response[start..] {
        if *byte == b'\n' {
            *byte = b',';
        }
    }
    if response.len() > start {
        response.pop();
    }
    response.push(b']');
}
