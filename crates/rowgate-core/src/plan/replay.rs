//! Restores rejects that are checked again: removes the added fields, and applies each record's
//! [`ReplayMarker`].
//!
//! The data itself may have fields with those names, which must be preserved. A table therefore counts
//! as rejects only if it has adjacent `error_reason` and `_raw` columns, and a JSON record only if it
//! has a marker or its reason has generated wording.

use std::{ops::Range, sync::Arc};

use arrow::buffer::BooleanBuffer;

use super::{Plan, refusal::REFUSAL_PREFIX};
use crate::{
    batch::{Batch, Body, Layout, MalformedRecord, Table, read_records},
    json::{self, ObjectWriter, OwnedMember},
    records::{
        RAW_COLUMN, REASON_COLUMN, ReplayMarker, SOURCE_COLUMN, find_last_reason_name,
        is_added_column, is_valid_for_tag,
    },
    rules::{Evaluator, is_schema_reason},
    types::{Cell, Cells, Tag, TextBuffer, Value},
};

const UNPARSED_RAW_REASON: &str =
    "it could not be read before, and its values are still only in `_raw`";

/// Substrings that identify a generated reason.
const REASON_PHRASES: &[&str] = &[
    " not convertible to ",
    " could not be computed",
    " and its alias hold ",
    "unknown field ",
    REFUSAL_PREFIX,
];

/// The phrases that follow a field's path in the reason of a constraint.
const PHRASES_AFTER_PATH: &[&str] = &[
    "not ",
    "below ",
    "above ",
    "before ",
    "after ",
    "shorter than ",
    "longer than ",
    "does not match ",
];

/// The phrases that precede a field's path in the reason of a constraint.
const PHRASES_BEFORE_PATH: &[&str] = &["missing ", "duplicate "];

/// A JSON reject without its added members.
struct RestoredRecord {
    text: String,
    marker: ReplayMarker,
}

fn is_topic_url(source: &str) -> bool {
    source.starts_with("kafka://") || source.starts_with("pubsub://")
}

/// Restores the records of `batch` that are rejects, and leaves the others unchanged.
pub fn restore_rejects(plan: &Plan, batch: &mut Batch) {
    // An empty contract only copies records, as a `load` of rejects does.
    if plan.contract.fields.is_empty() && plan.contract.rules.is_empty() {
        return;
    }
    let may_have_reasons = match &batch.body {
        Body::Table(_) => return restore_table(plan, batch),
        Body::Objects(_) if batch.is_xml => false,
        Body::Objects(_) if plan.fields.top_level().is_empty() => {
            memchr::memmem::find(batch.text.as_bytes(), REASON_COLUMN.as_bytes()).is_some()
        }
        Body::Objects(objects) => {
            objects.unknown.names.iter().any(|name| is_added_column(name, REASON_COLUMN))
        }
    };
    if may_have_reasons {
        restore_objects(plan, batch);
    }
}

/// Returns whether `column` is named `added_name` and matches no declared field.
fn is_undeclared_added_column(layout: &Layout, column: usize, added_name: &str) -> bool {
    is_added_column(&layout.names[column], added_name) && layout.unknown_columns.contains(&column)
}

/// Returns the index of the last `_raw` column that follows data and an `error_reason` column.
///
/// It need not be the last column: a spreadsheet may append empty columns, and a user a missing one.
fn find_raw_column(layout: &Layout) -> Option<usize> {
    (2..layout.names.len()).rfind(|&column| {
        is_undeclared_added_column(layout, column, RAW_COLUMN)
            && is_undeclared_added_column(layout, column - 1, REASON_COLUMN)
    })
}

fn restore_table(plan: &Plan, batch: &mut Batch) {
    let Some(raw_column) = batch.as_table().and_then(|table| find_raw_column(&table.layout)) else {
        return;
    };
    batch.materialize_line_numbers();
    batch.replayed_count = batch.len() as u64;
    batch.is_replay = true;

    let Body::Table(table) = &mut batch.body else { return };
    table.render_all_columns(&BooleanBuffer::new_set(batch.records.len()), &mut batch.text);
    let has_source_column =
        is_undeclared_added_column(&table.layout, raw_column - 2, SOURCE_COLUMN)
            && table.columns[raw_column - 2]
                .iter()
                .all(|cell| is_topic_url(cell.text(&batch.text)));
    let raw_cells = table.columns[raw_column].clone();
    remove_columns(table, raw_column - 1 - usize::from(has_source_column)..raw_column + 1);

    // Rejects store every value as text, even in a format that has a string type.
    for &column in table.layout.field_columns.iter().flatten() {
        for cell in Arc::make_mut(&mut table.columns[column]) {
            if cell.tag().is_string() {
                *cell = Cell::new(Tag::Quoted, cell.span());
            }
        }
    }

    for (row, raw_cell) in raw_cells.iter().enumerate() {
        if !raw_cell.span().is_empty() {
            let raw = raw_cell.text(&batch.text).to_owned();
            restore_table_row(plan, batch, row, &raw);
        }
    }
}

fn remove_columns(table: &mut Table, columns: Range<usize>) {
    table.columns.drain(columns.clone());
    table.layout = Arc::new(table.layout.without_columns(&columns));
    // The input lines still have the removed columns, so they cannot be copied verbatim.
    table.delimiter = None;
    if let Some(typed) = &mut table.typed {
        for column in columns.rev() {
            typed.arrays.remove_column(column);
        }
    }
}

/// Restores `row` from `raw`, the non-empty value of its `_raw` column.
fn restore_table_row(plan: &Plan, batch: &mut Batch, row: usize, raw: &str) {
    let Body::Table(table) = &mut batch.body else { return };
    let (raw_text, marker) = ReplayMarker::split(raw);
    let marker = marker.unwrap_or_default();
    if !raw_text.is_empty() && table.columns.iter().all(|column| column[row].span().is_empty()) {
        let record = MalformedRecord { row, reason: UNPARSED_RAW_REASON.to_owned() };
        return batch.reject_table_row(record, &marker.unescape_text(raw_text));
    }

    if marker.has_escaped_formulas || marker.has_encoded_nul {
        // Drop the source arrays, from which outputs would take the escaped text.
        table.typed = None;
        let mut buffer = TextBuffer::appending_to(&batch.text);
        for column in table.columns.iter_mut().filter(|column| !column[row].is_absent()) {
            let cell = column[row];
            let unescaped = marker.unescape_text(cell.text(&batch.text));
            Arc::make_mut(column)[row] = buffer.push_cell(cell.tag(), &unescaped);
        }
        buffer.append_to(&mut batch.text);
    }
    restore_tags(plan, batch, row, &marker);
}

/// Restores the original tag of each field of `row` that `marker` lists.
fn restore_tags(plan: &Plan, batch: &mut Batch, row: usize, marker: &ReplayMarker) {
    for (name, tag) in &marker.tags {
        let Some((_, field_index)) = plan.fields.names().find_field(name) else { continue };
        let options = &plan.fields[plan.fields.top_level()[field_index]].conversion;
        let restore_tag = |cells: &mut Cells| {
            let cell = cells[row];
            if cell.tag().is_textual()
                && is_valid_for_tag(options, Value::new(*tag, cell.text(&batch.text)))
            {
                Arc::make_mut(cells)[row] = Cell::new(*tag, cell.span());
            }
        };
        match &mut batch.body {
            Body::Objects(objects) => restore_tag(&mut objects.columns[field_index]),
            Body::Table(table) => {
                for &column in &table.layout.field_columns[field_index] {
                    restore_tag(&mut table.columns[column]);
                }
            }
        }
    }
}

fn restore_objects(plan: &Plan, batch: &mut Batch) {
    let readable_rows = batch.readable_mask();
    let restored_records: Vec<(usize, RestoredRecord)> = readable_rows
        .set_indices()
        .filter_map(|row| Some((row, restore_record(plan, batch.record_text(row))?)))
        .collect();
    // The input is also a replay if its reasons are not recognized, as when their rule was removed.
    batch.is_replay = !restored_records.is_empty()
        || readable_rows
            .set_indices()
            .any(|row| ends_with_undeclared_reason(plan, batch.record_text(row)));
    if restored_records.is_empty() {
        return;
    }

    batch.materialize_line_numbers();
    batch.replayed_count = restored_records.len() as u64;
    for (row, record) in &restored_records {
        let start = batch.text.len() as u32;
        batch.text.push_str(&record.text);
        batch.records[*row] = start..batch.text.len() as u32;
    }

    let objects =
        read_records(&mut batch.text, &batch.records, &mut batch.malformed, plan.fields.names());
    batch.body = Body::Objects(objects);
    for (row, record) in &restored_records {
        restore_tags(plan, batch, *row, &record.marker);
    }
}

fn ends_with_undeclared_reason(plan: &Plan, record: &str) -> bool {
    find_last_reason_name(record)
        .is_some_and(|name| plan.fields.names().find_field(&name).is_none())
}

/// Returns the JSON `record` without its added members, or `None` if it is not a reject.
fn restore_record(plan: &Plan, record: &str) -> Option<RestoredRecord> {
    if !record.starts_with('{') || !record.contains(REASON_COLUMN) {
        return None;
    }
    let mut members = json::collect_members(record).ok()?;
    let reason = take_added_member(plan, &mut members, REASON_COLUMN, |_| true)?;
    take_added_member(plan, &mut members, SOURCE_COLUMN, is_topic_url);
    let is_only_marker = |raw: &str| matches!(ReplayMarker::split(raw), ("", Some(_)));
    let marker = take_added_member(plan, &mut members, RAW_COLUMN, is_only_marker)
        .and_then(|raw| ReplayMarker::split(&raw).1);

    // A record that could not be parsed has only `_raw`, which is parsed again.
    if let [member] = &members[..]
        && member.name == RAW_COLUMN
        && member.tag.is_string()
    {
        return Some(RestoredRecord {
            text: member.text.trim().to_owned(),
            marker: ReplayMarker::default(),
        });
    }
    if marker.is_none() && !reason.split("; ").any(|reason| is_generated_reason(plan, reason)) {
        return None;
    }

    let mut json = Vec::new();
    let mut object = ObjectWriter::open(&mut json);
    for member in &members {
        json::write_value(object.start_member(&member.name), member.value());
    }
    object.close();
    Some(RestoredRecord { text: String::from_utf8(json).ok()?, marker: marker.unwrap_or_default() })
}

/// Removes and returns the undeclared string member `added_name`, if its value satisfies `is_expected`.
fn take_added_member(
    plan: &Plan,
    members: &mut Vec<OwnedMember>,
    added_name: &str,
    is_expected: fn(&str) -> bool,
) -> Option<String> {
    // After a name collision, the added member is the one with the most leading underscores.
    let (index, member) = members
        .iter()
        .enumerate()
        .filter(|(_, member)| {
            is_added_column(&member.name, added_name)
                && plan.fields.names().find_field(&member.name).is_none()
        })
        .max_by_key(|(_, member)| member.name.len())?;
    if !member.tag.is_string() || !is_expected(&member.text) {
        return None;
    }
    Some(members.remove(index).text)
}

/// Returns whether `plan` could have produced `reason`.
fn is_generated_reason(plan: &Plan, reason: &str) -> bool {
    if REASON_PHRASES.iter().any(|phrase| reason.contains(phrase)) {
        return true;
    }

    let unindexed_reason = remove_list_indexes(reason);
    if plan.fields.all().iter().any(|field| is_constraint_reason(&unindexed_reason, &field.path)) {
        return true;
    }

    let mut custom_messages = plan.rules.iter().filter_map(|rule| rule.message.as_deref());
    if custom_messages.any(|message| message.split("; ").any(|segment| segment == reason)) {
        return true;
    }

    plan.checks().any(|check| match check.evaluator {
        Evaluator::Dataset(_) => false,
        _ if check.definition.is_schema() => is_schema_reason(reason),
        _ => reason.starts_with(&check.reason),
    })
}

/// Removes the digits after each `[` in `reason`, so that `lines[2].sku` becomes `lines[].sku`.
fn remove_list_indexes(reason: &str) -> String {
    let mut segments = reason.split('[');
    let mut unindexed = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        unindexed.push('[');
        unindexed.push_str(segment.trim_start_matches(|c: char| c.is_ascii_digit()));
    }
    unindexed
}

/// Returns whether `reason` has the wording of a constraint on the field at `path`.
fn is_constraint_reason(reason: &str, path: &str) -> bool {
    let after_path = reason.strip_prefix(path).and_then(|rest| rest.strip_prefix(' '));
    after_path.is_some_and(|rest| PHRASES_AFTER_PATH.iter().any(|phrase| rest.starts_with(phrase)))
        || PHRASES_BEFORE_PATH.iter().any(|phrase| reason.strip_prefix(phrase) == Some(path))
}
