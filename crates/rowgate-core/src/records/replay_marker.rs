//! The marker at the end of a reject's `_raw`, which records what the output format could not represent.
//!
//! An example is `[rowgate escaped kg=number]`. A reject that replays correctly without a marker
//! has none.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    convert::{ConvertedBatch, ProbeOutcome},
    json::parse_json_tag,
    types::{
        ConversionOptions, LogicalType, Tag, Value,
        number::{Digits, is_json_number},
    },
};

const MARKER_PREFIX: &str = "[rowgate";
const FIELD_NAME_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');
const TAG_NAMES: [(Tag, &str); 8] = [
    (Tag::Bool, "bool"),
    (Tag::Number, "number"),
    (Tag::Text, "string"),
    (Tag::Quoted, "cell"),
    (Tag::Literal, "typed"),
    (Tag::Object, "object"),
    (Tag::List, "list"),
    (Tag::Error, "error"),
];

/// The information that replay needs to restore one reject.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReplayMarker {
    /// Whether the row's formulas have a leading `'`.
    pub has_escaped_formulas: bool,
    /// Whether U+0000 and `%` are percent-encoded in the row.
    pub has_encoded_nul: bool,
    /// The name and original tag of each field that would otherwise convert to a different value.
    pub tags: Vec<(String, Tag)>,
}

/// The representation of values in a rejects output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RejectsLayout {
    /// Every value is an untyped cell.
    Table,
    /// Values keep their JSON types.
    Json,
}

impl ReplayMarker {
    /// Splits the value of `_raw` into the text of an unparsed record and the marker.
    pub fn split(raw: &str) -> (&str, Option<Self>) {
        let try_split = || {
            let (text, items) = raw.strip_suffix(']')?.rsplit_once(MARKER_PREFIX)?;
            let text = if text.is_empty() { text } else { text.strip_suffix(' ')? };
            Some((text, Some(Self::parse_items(items)?)))
        };
        try_split().unwrap_or((raw, None))
    }

    fn parse_items(items: &str) -> Option<Self> {
        let mut marker = Self::default();
        for item in items.split_whitespace() {
            match item {
                "escaped" => marker.has_escaped_formulas = true,
                "nul" => marker.has_encoded_nul = true,
                _ => {
                    let (field_name, tag_name) = item.split_once('=')?;
                    let (tag, _) = TAG_NAMES.iter().find(|(_, name)| *name == tag_name)?;
                    let field_name = percent_decode_str(field_name).decode_utf8().ok()?;
                    marker.tags.push((field_name.into_owned(), *tag));
                }
            }
        }
        Some(marker)
    }

    /// Returns `text` followed by the marker. This is the inverse of [`Self::split`].
    pub fn append_to(&self, text: &str) -> String {
        let separator = if text.is_empty() { "" } else { " " };
        let mut raw = [text, separator, MARKER_PREFIX].concat();
        if self.has_escaped_formulas {
            raw.push_str(" escaped");
        }
        if self.has_encoded_nul {
            raw.push_str(" nul");
        }
        for (field_name, tag) in &self.tags {
            if let Some((_, tag_name)) = TAG_NAMES.iter().find(|(candidate, _)| candidate == tag) {
                let field_name = utf8_percent_encode(field_name, FIELD_NAME_ENCODE_SET);
                raw.push_str(&format!(" {field_name}={tag_name}"));
            }
        }
        raw + "]"
    }

    /// Returns the value of `_raw` in a table for the `text` of an unparsed record.
    ///
    /// Replay removes one marker, so text that ends like a marker gets an empty one appended.
    pub(crate) fn format_unparsed_text(text: &str) -> String {
        match Self::split(text) {
            (_, Some(_)) => Self::default().append_to(text),
            (_, None) => text.to_owned(),
        }
    }

    /// Returns the marker for the record at `row`, if it needs one in `layout`.
    pub(crate) fn for_record(
        data: &ConvertedBatch<'_>,
        row: usize,
        layout: RejectsLayout,
    ) -> Option<Self> {
        let batch = &data.batch;
        let table = batch.as_table();
        let has_only_untyped_cells =
            table.is_some_and(|table| table.typed.is_none()) && !batch.is_replay;
        if layout == RejectsLayout::Table && has_only_untyped_cells {
            return None;
        }

        let mut tags = Vec::new();
        for &id in data.fields.top_level() {
            let field = &data.fields[id];
            let cell = data.columns[id].raw[row];
            let is_json_text = table.is_some() && field.logical_type().is_nested();
            let original_tag = match cell.tag() {
                Tag::Missing | Tag::Null => continue,
                Tag::Plain | Tag::Text if batch.is_xml || is_json_text => Tag::Quoted,
                Tag::Plain => Tag::Text,
                Tag::Bare => Tag::Quoted,
                tag => tag,
            };
            if layout == RejectsLayout::Json && original_tag == Tag::Text {
                continue;
            }
            let original = Value::new(original_tag, cell.text(&batch.text));
            if needs_tag(&field.conversion, original, layout) {
                tags.push((field.name.clone(), original_tag));
            }
        }
        (!tags.is_empty()).then(|| Self { tags, ..Self::default() })
    }
}

/// Returns whether `original` would convert differently when it is replayed from rejects in `layout`.
fn needs_tag(options: &ConversionOptions, original: Value<'_>, layout: RejectsLayout) -> bool {
    let replayed_tag = match layout {
        RejectsLayout::Json if original.tag.is_textual() => Tag::Text,
        // JSON preserves a number, but a pipeline may copy these rejects to CSV.
        RejectsLayout::Json if original.tag == Tag::Number => Tag::Quoted,
        RejectsLayout::Json => original.tag,
        RejectsLayout::Table => Tag::Quoted,
    };
    if original.tag == replayed_tag || !may_depend_on_tag(options, original) {
        return false;
    }

    let outcome = options.probe_value(original);
    let is_json_number = layout == RejectsLayout::Json && original.tag == Tag::Number;
    if is_json_number && outcome == ProbeOutcome::Failed {
        return false;
    }
    outcome != options.probe_value(Value::new(replayed_tag, original.text))
}

/// Returns false for common values that convert identically under any tag, which avoids probing them.
fn may_depend_on_tag(options: &ConversionOptions, value: Value<'_>) -> bool {
    if !options.coerce {
        return true;
    }
    match (value.tag, options.logical_type) {
        (Tag::Number, logical_type) if logical_type.is_number() => {
            options.separators.decimal != '.'
                || value.text.bytes().any(|byte| matches!(byte, b'e' | b'E'))
        }
        (Tag::Number, LogicalType::String | LogicalType::Any)
        | (Tag::Bool, LogicalType::Bool | LogicalType::Any) => false,
        (Tag::Literal, logical_type) if logical_type.is_temporal() => {
            !options.datetime_formats.is_empty()
        }
        (Tag::Text | Tag::Quoted, logical_type) => {
            logical_type.is_nested() || value.text.trim().is_empty()
        }
        _ => true,
    }
}

/// Returns whether the text of `value` is valid for its marked tag. A manual correction may have changed its form.
pub(crate) fn is_valid_for_tag(options: &ConversionOptions, value: Value<'_>) -> bool {
    match value.tag {
        Tag::Number => is_json_number(value.text.as_bytes()),
        Tag::Bool | Tag::Object | Tag::List => {
            value.text.trim() == value.text && parse_json_tag(value.text) == Some(value.tag)
        }
        Tag::Literal => options.probe_value(value) != ProbeOutcome::Failed,
        Tag::Error => {
            let is_inexact_number = options.logical_type != LogicalType::Any
                && value.text.contains('E')
                && Digits::parse(value.text).is_some();
            value.text.starts_with('#') || is_inexact_number
        }
        Tag::Missing | Tag::Null | Tag::Plain | Tag::Text | Tag::Bare | Tag::Quoted => true,
    }
}
