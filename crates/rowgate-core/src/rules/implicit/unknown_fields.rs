//! Finds undeclared fields, and fails their records under `unknown_fields: reject`.

use arrow::buffer::BooleanBuffer;

use crate::{
    batch::{Body, FailureDetail, Table, UndeclaredMembers},
    convert::{ChildLayout, Column, ConvertedBatch},
    rules::{Evaluator, RecordEvaluator, RuleCheck, RuleOutcome},
    secrets::REDACTED,
    types::Tag,
};

pub fn build_check() -> RuleCheck {
    let evaluator = Evaluator::Records(Box::new(UnknownFieldsEvaluator));
    RuleCheck::new("unknown_fields", "unknown field".to_owned(), Vec::new(), evaluator)
}

/// An undeclared field in one batch.
pub struct UnknownFieldOccurrence {
    pub path: String,
    /// The records that have the field, in ascending order.
    pub rows: Vec<u32>,
}

/// Lists the undeclared fields of a batch. A pass-through contract has none.
pub fn find_unknown_fields(data: &ConvertedBatch<'_>) -> Vec<UnknownFieldOccurrence> {
    if data.fields.is_passthrough {
        return Vec::new();
    }

    let mut occurrences = match &data.batch.body {
        Body::Objects(objects) => list_unknown_members(&objects.unknown, "", None),
        Body::Table(table) if table.layout.may_expose_sensitive_values(data.fields.names()) => {
            Vec::new()
        }
        Body::Table(table) => list_unknown_columns(table),
    };

    for (field, column) in data.fields.all().iter().zip(&data.columns) {
        let ChildLayout::Members(members) = &column.children else { continue };
        let nested = list_unknown_members(members, &format!("{}.", field.path), Some(column));

        // The keys of a sensitive object are data too, so they are reported under one redacted name.
        if field.sensitive && field.children.iter().all(|child| data.fields[*child].sensitive) {
            let mut rows: Vec<u32> =
                nested.into_iter().flat_map(|occurrence| occurrence.rows).collect();
            rows.sort_unstable();
            rows.dedup();
            occurrences
                .push(UnknownFieldOccurrence { path: format!("{}.{REDACTED}", field.path), rows });
        } else {
            occurrences.extend(nested);
        }
    }

    occurrences.retain(|occurrence| !occurrence.rows.is_empty());
    occurrences
}

fn list_unknown_columns(table: &Table) -> Vec<UnknownFieldOccurrence> {
    let mut occurrences = Vec::new();
    for &column_index in &table.layout.unknown_columns {
        // A column without a name counts only in the rows where it is not empty.
        let is_unnamed = table.layout.is_unnamed[column_index];
        let rows =
            table.columns[column_index]
                .iter()
                .zip(0..)
                .filter(|(cell, _)| {
                    if is_unnamed { !cell.span().is_empty() } else { cell.tag() != Tag::Missing }
                })
                .map(|(_, row)| row)
                .collect();
        occurrences
            .push(UnknownFieldOccurrence { path: table.layout.names[column_index].clone(), rows });
    }
    occurrences
}

/// `object_column` is the column of the objects that contain `members`, or `None` for the record.
fn list_unknown_members(
    members: &UndeclaredMembers,
    path_prefix: &str,
    object_column: Option<&Column>,
) -> Vec<UnknownFieldOccurrence> {
    if members.entries.is_empty() {
        return Vec::new();
    }

    let mut occurrences: Vec<_> = members
        .names
        .iter()
        .map(|name| UnknownFieldOccurrence {
            path: format!("{path_prefix}{name}"),
            rows: Vec::new(),
        })
        .collect();
    for slot in 0..members.end_offsets.len() {
        let row = object_column.map_or(slot, |column| column.row_index(slot)) as u32;
        for (name_index, _) in members.get_members(slot) {
            let rows = &mut occurrences[*name_index as usize].rows;
            if rows.last() != Some(&row) {
                rows.push(row);
            }
        }
    }
    occurrences
}

struct UnknownFieldsEvaluator;

impl RecordEvaluator for UnknownFieldsEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let mut occurrences = find_unknown_fields(data);
        // The order of first occurrence depends on where the batch starts.
        occurrences.sort_by(|left, right| left.path.cmp(&right.path));

        let mut failed = Vec::new();
        for UnknownFieldOccurrence { path, rows } in occurrences {
            let detail = FailureDetail {
                reason: Some(format!("unknown field {path}")),
                field: Some(path),
                ..FailureDetail::default()
            };
            failed
                .extend(rows.into_iter().map(|row| (row as usize, Some(Box::new(detail.clone())))));
        }
        Ok(RuleOutcome { checked: scope.clone(), failed })
    }
}
