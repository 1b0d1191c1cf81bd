//! Maps a Parquet file's types to Arrow, where the library's own mapping would change values.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::{
    arrow::{
        ArrowBinaryType, ArrowStringType,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    },
    basic::{ConvertedType, LogicalType, Type as PhysicalType},
    errors::Result,
    file::metadata::ParquetMetaData,
    schema::types::{ColumnDescPtr, Type},
};
use rowgate_core::types::extension::{build_json_field, mark_unsupported};

/// With `uses_views`, strings and bytes are decoded as views, which do not copy dictionary values.
pub fn build_reader_metadata(
    metadata: &Arc<ParquetMetaData>,
    uses_views: bool,
) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(uses_views.then_some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(uses_views.then_some(ArrowBinaryType::BinaryView));
    let default = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;
    let mut leaves = default.parquet_schema().columns().iter();
    let fields: Fields = default
        .schema()
        .fields()
        .iter()
        .map(|field| correct_leaf_types(field, &mut leaves))
        .collect();
    if fields == *default.schema().fields() {
        return Ok(default);
    }
    ArrowReaderMetadata::try_new(
        metadata.clone(),
        options.with_schema(Arc::new(Schema::new(fields))),
    )
}

/// `leaves` yields the Parquet column of each leaf of `field`, depth first.
fn correct_leaf_types(
    field: &FieldRef,
    leaves: &mut std::slice::Iter<'_, ColumnDescPtr>,
) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(
            members.iter().map(|member| correct_leaf_types(member, leaves)).collect(),
        ),
        DataType::List(item) => DataType::List(correct_leaf_types(item, leaves)),
        DataType::Map(entries, is_sorted) => {
            DataType::Map(correct_leaf_types(entries, leaves), *is_sorted)
        }
        leaf_type => match leaves.next() {
            // INT96 is an instant. Nanoseconds would overflow in the year 2262.
            Some(leaf) if leaf.physical_type() == PhysicalType::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Some(leaf) if leaf.converted_type() == ConvertedType::ENUM => {
                if *leaf_type == DataType::BinaryView { DataType::Utf8View } else { DataType::Utf8 }
            }
            _ => leaf_type.clone(),
        },
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

/// Returns the schema of `metadata`, with its JSON and unsupported columns marked.
pub fn build_table_schema(metadata: &ArrowReaderMetadata) -> SchemaRef {
    let roots = metadata.parquet_schema().root_schema().get_fields();
    let mut fields: Vec<Field> = Vec::new();
    for (field, root) in metadata.schema().fields().iter().zip(roots) {
        let is_json = root.get_basic_info().converted_type() == ConvertedType::JSON;
        fields.push(match find_unsupported_type(root) {
            Some(type_name) => mark_unsupported((**field).clone(), &type_name),
            None if is_json && *field.data_type() == DataType::Utf8 => {
                build_json_field(field.name())
            }
            None => (**field).clone(),
        });
    }
    Arc::new(Schema::new(fields))
}

/// Returns the name of an unsupported type that `parquet_type` is, or contains at any depth.
fn find_unsupported_type(parquet_type: &Type) -> Option<String> {
    let info = parquet_type.get_basic_info();
    // The library would drop the months of an interval.
    if info.converted_type() == ConvertedType::INTERVAL {
        return Some("INTERVAL".to_owned());
    }
    match info.logical_type_ref() {
        Some(LogicalType::Variant(_)) => return Some("VARIANT".to_owned()),
        Some(LogicalType::File) => return Some("FILE".to_owned()),
        Some(LogicalType::_Unknown { field_id }) => {
            return Some(format!("logical type {field_id}"));
        }
        None
        | Some(
            LogicalType::String
            | LogicalType::Map
            | LogicalType::List
            | LogicalType::Enum
            | LogicalType::Decimal(_)
            | LogicalType::Date
            | LogicalType::Time(_)
            | LogicalType::Timestamp(_)
            | LogicalType::Integer(_)
            | LogicalType::Unknown
            | LogicalType::Json
            | LogicalType::Bson
            | LogicalType::Uuid
            | LogicalType::Float16
            | LogicalType::Geometry(_)
            | LogicalType::Geography(_),
        ) => {}
    }
    if parquet_type.is_primitive() {
        return None;
    }
    parquet_type.get_fields().iter().find_map(|child| find_unsupported_type(child))
}
