//! Adds the partition fields in Hive-style `key=value` directory names to every record of a file.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchOptions, StringArray},
    buffer::BooleanBuffer,
    datatypes::Schema,
};
use percent_encoding::percent_decode_str;

use crate::{
    batch::{
        Batch, Body, FieldNames, Layout, Table, normalize_column_name, read_records,
        typed::TypedColumns,
    },
    json::{self, ObjectWriter},
    records::{
        RAW_COLUMN, REASON_COLUMN, ReplayMarker, SOURCE_COLUMN, find_reason_column, is_added_column,
    },
    types::{
        Cell, Tag, Value,
        extension::{build_mixed_field, encode_mixed_tag},
        number::{Digits, is_json_number},
        temporal,
    },
};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The partition fields of one file.
#[derive(Debug, Default)]
pub struct Partition {
    fields: Vec<PartitionField>,
}

#[derive(Debug, PartialEq)]
struct PartitionField {
    key: String,
    value: Option<String>,
}

impl Partition {
    /// Parses the names of a file's parent `directories`, and ignores those that are not `key=value`.
    pub fn parse(directories: &[String]) -> Result<Self, String> {
        let mut fields: Vec<PartitionField> = Vec::new();
        for directory in directories {
            let Some((key, value)) = directory.split_once('=') else { continue };
            if key.is_empty() {
                continue;
            }
            let decode = |text| {
                percent_decode_str(text).decode_utf8().map(Cow::into_owned).map_err(|_| {
                    format!("the directory name `{directory}` is not valid UTF-8 after percent-decoding; rename the directory")
                })
            };
            let value = if value == NULL_PARTITION { None } else { Some(decode(value)?) };
            let field = PartitionField { key: decode(key)?, value };
            let key = normalize_column_name(&field.key);
            match fields.iter().find(|existing| normalize_column_name(&existing.key) == key) {
                None => fields.push(field),
                Some(existing) if existing.value == field.value => {}
                Some(_) => {
                    return Err(format!(
                        "partition key `{}` has conflicting values: `{directory}` differs from a parent directory; rename one of the directories",
                        field.key
                    ));
                }
            }
        }
        Ok(Self { fields })
    }

    /// Iterates over the names of the partition fields.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.key.as_str())
    }

    /// Returns whether the file has no partition fields.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Returns `names` with the partition fields made optional, because the file's header need not have them.
    pub fn relax_names(&self, names: &FieldNames) -> FieldNames {
        let keys: Vec<String> =
            self.fields.iter().map(|field| normalize_column_name(&field.key)).collect();
        let supplied =
            names.iter_names().filter(|(name, _)| keys.contains(&normalize_column_name(name)));
        names.with_optional_fields(supplied.map(|(_, field_index)| field_index))
    }

    /// Appends the partition fields to each parsed record of `batch`.
    ///
    /// A record that already has one of the fields keeps its value. Fails if that differs from the
    /// directory's value.
    pub fn add_fields(&self, batch: &mut Batch, names: &FieldNames) -> Result<(), String> {
        let readable_rows = batch.readable_mask();
        match &mut batch.body {
            Body::Table(table) => self.add_columns(table, &mut batch.text, &readable_rows, names),
            Body::Objects(_) => self.add_members(batch, &readable_rows, names),
        }
    }

    fn add_columns(
        &self,
        table: &mut Table,
        text: &mut String,
        readable_rows: &BooleanBuffer,
        names: &FieldNames,
    ) -> Result<(), String> {
        let layout = table.layout.clone();
        let mut header = layout.names.clone();
        for (name, is_unnamed) in header.iter_mut().zip(&layout.is_unnamed) {
            if *is_unnamed {
                name.clear();
            }
        }

        let rows = readable_rows & &!&find_unparsed_rejects(table, text, readable_rows.len());
        for field in &self.fields {
            let key = normalize_column_name(&field.key);
            if let Some(column_index) =
                header.iter().position(|name| normalize_column_name(name) == key)
            {
                table.render_column(column_index, &BooleanBuffer::new_set(rows.len()), text);
                for row in rows.set_indices() {
                    field.require_equal(table.columns[column_index][row].value(text))?;
                }
                continue;
            }

            let value = field.get_value(names);
            let cell = Cell::new(value.tag, text.len()..text.len() + value.text.len());
            text.push_str(value.text);
            let cells = rows.iter().map(|has_value| if has_value { cell } else { Cell::MISSING });
            table.columns.push(Arc::new(cells.collect()));
            header.push(field.key.clone());
            if let Some(typed) = &mut table.typed {
                field.append_array(typed, value.tag)?;
            }
        }

        if header.len() > layout.names.len() {
            table.layout = Arc::new(Layout::new(&header, names)?);
            // No input line has the added columns, so none can be copied verbatim.
            table.can_copy_verbatim.fill(false);
        }
        Ok(())
    }

    /// Rewrites the JSON text of the records, because rejects and JSON Schemas use that text.
    fn add_members(
        &self,
        batch: &mut Batch,
        readable_rows: &BooleanBuffer,
        names: &FieldNames,
    ) -> Result<(), String> {
        batch.materialize_line_numbers();
        let mut bytes = Vec::with_capacity(2 * batch.text.len());
        let mut added_members = Vec::new();
        let values: foldhash::HashMap<&str, Value<'_>> =
            self.fields.iter().map(|field| (&*field.key, field.get_value(names))).collect();
        for row in 0..batch.len() {
            let record = batch.record_text(row);
            let start = bytes.len();
            let is_object = readable_rows.value(row) && record.starts_with('{');
            let missing = if is_object { self.find_missing_fields(record)? } else { Vec::new() };
            if missing.is_empty() {
                bytes.extend_from_slice(record.as_bytes());
            } else {
                let members = record[1..record.len() - 1].trim();
                let mut object = ObjectWriter::open(&mut bytes);
                if !members.is_empty() {
                    object.start_quoted_member(members);
                }
                for field in missing {
                    let value = values[&*field.key];
                    json::write_value(object.start_member(&field.key), value);
                    added_members.push((row, field, value.tag));
                }
                object.close();
            }
            batch.records[row] = start as u32..bytes.len() as u32;
            bytes.push(b'\n');
        }

        batch.text = String::from_utf8(bytes).expect("the records and the fields are UTF-8");
        let mut objects =
            read_records(&mut batch.text, &batch.records, &mut batch.malformed, names);

        // A directory name is untyped text, unlike a JSON string.
        for (row, field, tag) in added_members {
            let cell = match names.find_field(&field.key) {
                Some((_, index)) => Some(&mut Arc::make_mut(&mut objects.columns[index])[row]),
                None => objects.unknown.find_cell_mut(row, &field.key),
            };
            if let Some(cell) = cell.filter(|cell| cell.tag().is_string()) {
                *cell = Cell::new(tag, cell.span());
            }
        }
        batch.body = Body::Objects(objects);
        Ok(())
    }

    /// Returns the partition fields missing from the JSON object `record`. Fails if a value conflicts.
    fn find_missing_fields(&self, record: &str) -> Result<Vec<&PartitionField>, String> {
        let mut missing: Vec<&PartitionField> = self.fields.iter().collect();
        let may_have_key = record.contains('\\')
            || record.contains(RAW_COLUMN)
            || self.fields.iter().any(|field| record.contains(&field.key));
        if !may_have_key {
            return Ok(missing);
        }

        let mut result = Ok(());
        let mut has_raw = false;
        let mut has_data = false;
        let visit_member = |name: &str, value: Value<'_>| {
            has_raw |= name == RAW_COLUMN;
            has_data |= !is_reject_column(name);
            if let Some(index) = missing.iter().position(|field| field.key == name) {
                let field = missing.remove(index);
                if result.is_ok() {
                    result = field.require_equal(value);
                }
            }
        };
        json::for_each_member(record, visit_member).map_err(|error| error.to_string())?;
        result?;
        // An unparsed reject gets no partition fields. See `find_unparsed_rejects`.
        Ok(if has_raw && !has_data { Vec::new() } else { missing })
    }
}

fn is_reject_column(name: &str) -> bool {
    [RAW_COLUMN, REASON_COLUMN, SOURCE_COLUMN]
        .iter()
        .any(|added_name| is_added_column(name, added_name))
}

/// Returns the rows of a rejects file whose values are only in `_raw`. If such a row had a partition
/// value, replay would treat it as a corrected record.
fn find_unparsed_rejects(table: &mut Table, text: &mut String, row_count: usize) -> BooleanBuffer {
    let layout = table.layout.clone();
    let Some(reason_index) = find_reason_column(layout.names.iter().map(String::as_str)) else {
        return BooleanBuffer::new_unset(row_count);
    };

    table.render_all_columns(&BooleanBuffer::new_set(row_count), text);
    BooleanBuffer::collect_bool(row_count, |row| {
        let (raw_text, _) = ReplayMarker::split(table.columns[reason_index + 1][row].text(text));
        let mut columns = layout.names.iter().zip(&table.columns);
        !raw_text.is_empty()
            && columns.all(|(name, cells)| is_reject_column(name) || cells[row].span().is_empty())
    })
}

impl PartitionField {
    /// Returns the value as a CSV cell. Directory names are machine-generated, so a value of a numeric
    /// field is in JSON notation regardless of `read.decimal`.
    fn get_value(&self, names: &FieldNames) -> Value<'_> {
        let is_numeric = || {
            let options = names.find_conversions(std::slice::from_ref(&self.key))[0];
            options.is_some_and(|options| options.logical_type.is_number())
        };
        match self.value.as_deref() {
            Some(text) if is_json_number(text.as_bytes()) && is_numeric() => {
                Value::new(Tag::Number, text)
            }
            None => Value::NULL,
            Some("") => Value::new(Tag::Quoted, ""),
            Some(text) => Value::new(Tag::Bare, text),
        }
    }

    fn append_array(&self, typed: &mut TypedColumns, tag: Tag) -> Result<(), String> {
        let row_count = typed.arrays.num_rows();
        let prefix = encode_mixed_tag(tag);
        let encoded_value = self.value.as_ref().map(|text| format!("{prefix}{text}"));
        let array: StringArray = std::iter::repeat_n(encoded_value.as_deref(), row_count).collect();
        let mut fields = typed.arrays.schema_ref().fields().to_vec();
        fields.push(Arc::new(build_mixed_field(&self.key)));
        let mut arrays = typed.arrays.columns().to_vec();
        arrays.push(Arc::new(array));
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        typed.arrays =
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
                .map_err(|error| error.to_string())?;
        typed.is_unrendered.push(false);
        Ok(())
    }

    /// Fails if `record_value` differs from the directory's value. The error omits it, as it may be sensitive.
    fn require_equal(&self, record_value: Value<'_>) -> Result<(), String> {
        let directory_text = self.value.as_deref().unwrap_or_default();
        if is_same_value(directory_text, record_value) {
            return Ok(());
        }
        Err(format!(
            "a record's `{0}` differs from the value of its `{0}=` directory; correct one of them, or pass the files individually to ignore their directories",
            self.key
        ))
    }
}

/// Compares `directory_text` and `value` by value, because writers format directory names differently:
/// `month=01`, `active=True`, `at=2026-07-01 10%3A00%3A00`. Null equals the empty string.
fn is_same_value(directory_text: &str, value: Value<'_>) -> bool {
    if directory_text == value.text {
        return true;
    }
    if let (Some(left), Some(right)) = (Digits::parse(directory_text), Digits::parse(value.text)) {
        return !value.tag.is_string() && left.compare(&right).is_eq();
    }
    if let (Some(left), Some(right)) = (parse_instant(directory_text), parse_instant(value.text)) {
        return left == right;
    }
    let is_bool = ["true", "false"].iter().any(|literal| value.text.eq_ignore_ascii_case(literal));
    is_bool && directory_text.eq_ignore_ascii_case(value.text)
}

/// Parses `text` as microseconds since the Unix epoch. A timestamp without an offset is in UTC.
fn parse_instant(text: &str) -> Option<i64> {
    let timestamp = temporal::parse_timestamp(text.replacen(' ', "T", 1).as_bytes()).ok()?;
    timestamp.to_utc_micros(&jiff::tz::TimeZone::UTC).ok()
}
