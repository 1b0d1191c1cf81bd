//! The Arrow extension types that change the interpretation of a field's storage type.

use arrow::datatypes::{DataType, Field};

use super::Tag;

const NAME_KEY: &str = "ARROW:extension:name";
const METADATA_KEY: &str = "ARROW:extension:metadata";
const JSON: &str = "arrow.json";
const MIXED: &str = "rowgate.mixed";
const UNSUPPORTED: &str = "rowgate.unsupported";

/// The extension type of an Arrow field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extension<'a> {
    /// No extension type, or one whose values are those of its storage type.
    None,
    /// JSON text.
    Json,
    /// See [`build_mixed_field`].
    Mixed,
    /// A UUID in 16 bytes.
    Uuid,
    /// A boolean in one byte.
    Bool8,
    /// The name of a type whose storage Rowgate cannot decode.
    Unsupported(&'a str),
}

impl<'a> Extension<'a> {
    /// Reads the extension type from the metadata of `field`.
    pub fn from_field(field: &'a Field) -> Self {
        let data_type = field.data_type();
        let is_16_bytes = *data_type == DataType::FixedSizeBinary(16);
        // arrow-avro sets no extension type on a `fixed` UUID.
        let is_avro_uuid = field.metadata().get("logicalType").is_some_and(|name| name == "uuid");
        match field.extension_type_name() {
            Some(JSON) if data_type.is_string() => Self::Json,
            Some(MIXED) if *data_type == DataType::Utf8 => Self::Mixed,
            Some("arrow.uuid") if is_16_bytes => Self::Uuid,
            Some("arrow.bool8") if *data_type == DataType::Int8 => Self::Bool8,
            Some("arrow.parquet.variant" | "parquet.variant") => Self::Unsupported("VARIANT"),
            Some(UNSUPPORTED) => {
                Self::Unsupported(field.extension_type_metadata().unwrap_or_default())
            }
            None if is_16_bytes && is_avro_uuid => Self::Uuid,
            _ => Self::None,
        }
    }
}

/// Builds the field of a column of JSON text.
pub fn build_json_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true).with_metadata([(NAME_KEY, JSON)])
}

/// Builds the field of a column whose values differ in type, as in a spreadsheet.
///
/// Each value is text that starts with the character from [`encode_mixed_tag`].
pub fn build_mixed_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true).with_metadata([(NAME_KEY, MIXED)])
}

/// Marks `field` as having or containing the unsupported source type `type_name`.
pub fn mark_unsupported(field: Field, type_name: &str) -> Field {
    field.with_metadata([(NAME_KEY, UNSUPPORTED), (METADATA_KEY, type_name)])
}

/// Returns the name of an unsupported type that `field` has or contains at any depth.
pub fn find_unsupported_type(field: &Field) -> Option<&str> {
    match Extension::from_field(field) {
        Extension::Unsupported(type_name) => Some(type_name),
        _ => get_child_fields(field.data_type()).into_iter().find_map(find_unsupported_type),
    }
}

fn get_child_fields(data_type: &DataType) -> Vec<&Field> {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field.as_ref()).collect(),
        DataType::List(field)
        | DataType::LargeList(field)
        | DataType::ListView(field)
        | DataType::LargeListView(field)
        | DataType::FixedSizeList(field, _)
        | DataType::Map(field, _)
        | DataType::RunEndEncoded(_, field) => vec![field],
        DataType::Dictionary(_, value_type) => get_child_fields(value_type),
        _ => Vec::new(),
    }
}

/// Returns the prefix character of a value with `tag` in a mixed column.
pub fn encode_mixed_tag(tag: Tag) -> char {
    char::from(b'a' + tag as u8)
}

/// Returns the tag that the first byte of a `value` in a mixed column encodes.
pub(crate) fn decode_mixed_tag(value: &[u8]) -> Option<Tag> {
    Tag::ALL.get(usize::from(value.first()?.wrapping_sub(b'a'))).copied()
}
