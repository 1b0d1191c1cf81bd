//! Violations: one row for each rule failure of any severity.

use arrow::{array::ArrayRef, compute::cast, datatypes::DataType};

use crate::{
    plan::Checked,
    records::{Escaping, Header, Row, Rows, build_text_arrays},
    result::DatasetViolation,
    types::{Tag, Value},
};

const COLUMNS: &[&str] =
    &["source", "line", "record", "field", "rule", "code", "severity", "value", "message"];

/// Rows for the violations output.
pub enum Violations<'a> {
    /// The failures of the records of a batch.
    Records(&'a Checked<'a>),
    /// Failures that belong to no record.
    Dataset(&'a [DatasetViolation]),
}

impl Rows for Violations<'_> {
    fn row_count(&self) -> usize {
        match self {
            Self::Records(checked) => checked.failures.len(),
            Self::Dataset(violations) => violations.len(),
        }
    }

    fn header(&self) -> Header {
        Header { added_names: COLUMNS, ..Header::default() }
    }

    fn escaping(&self) -> Escaping {
        Escaping::Formulas
    }

    fn column_types(&self) -> Vec<DataType> {
        let get_type = |name: &&str| match *name {
            "line" | "record" => DataType::Int64,
            _ => DataType::Utf8,
        };
        COLUMNS.iter().map(get_type).collect()
    }

    fn to_arrays(&self) -> Result<Vec<ArrayRef>, String> {
        build_text_arrays(self)
            .iter()
            .zip(self.column_types())
            .map(|(strings, data_type)| {
                cast(strings, &data_type).map_err(|error| error.to_string())
            })
            .collect()
    }

    fn visit_rows(&self, _delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        match self {
            Self::Records(checked) => visit_failures(checked, visit),
            Self::Dataset(violations) => visit_dataset_violations(violations, visit),
        }
    }
}

/// Formats `number` into `buffer`. `None` is null.
fn format_number(number: Option<u64>, buffer: &mut itoa::Buffer) -> Value<'_> {
    match number {
        Some(number) => Value::new(Tag::Number, buffer.format(number)),
        None => Value::NULL,
    }
}

fn visit_dataset_violations(violations: &[DatasetViolation], visit: &mut dyn FnMut(Row<'_>)) {
    let mut line_buffer = itoa::Buffer::new();
    for DatasetViolation { rule, code, severity, sample } in violations {
        visit(Row::Values(&[
            Value::text_or_null(sample.source.as_deref()),
            format_number(sample.line, &mut line_buffer),
            Value::NULL,
            Value::NULL,
            Value::new(Tag::Text, rule),
            Value::new(Tag::Text, code),
            Value::new(Tag::Text, severity.as_str()),
            Value::text_or_null(sample.value.as_deref()),
            Value::new(Tag::Text, &sample.message),
        ]));
    }
}

fn visit_failures(checked: &Checked<'_>, visit: &mut dyn FnMut(Row<'_>)) {
    let mut find_line = checked.data.batch.build_line_finder();
    let mut line_buffer = itoa::Buffer::new();
    let mut record_buffer = itoa::Buffer::new();
    for failure in &checked.failures {
        let rule = checked.rule(failure);
        let line = failure.line().or_else(|| find_line(failure.row as usize));
        let record_number = checked.record_offset + u64::from(failure.row) + 1;
        visit(Row::Values(&[
            Value::new(Tag::Text, &checked.data.batch.source),
            format_number(line, &mut line_buffer),
            format_number(Some(record_number), &mut record_buffer),
            Value::text_or_null(checked.format_field_path(failure).as_deref()),
            Value::new(Tag::Text, &rule.name),
            Value::new(Tag::Text, checked.code(failure)),
            Value::new(Tag::Text, rule.severity.as_str()),
            Value::text_or_null(checked.format_value(failure).as_deref()),
            Value::new(Tag::Text, &checked.format_reason(failure)),
        ]));
    }
}
