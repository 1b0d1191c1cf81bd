//! Encodes typed values as keys.

use arrow::array::{AsArray, types::Float64Type};

use crate::{
    convert::{ConvertedBatch, UnscaledValues, write_field},
    fields::FieldId,
    json,
    types::{LogicalType, Tag, Value, scalar::get_submicrosecond_digits, text::split_keys},
};

/// Separates the parts of a composite key. A part is UTF-8, which never contains this byte, or has
/// a fixed-width prefix.
const PART_SEPARATOR: u8 = 0xff;

/// The keys of one batch. They are copies, so a key set does not keep the input alive.
#[derive(Debug)]
pub enum Keys {
    /// The keys of a single `int` field.
    Ints(Vec<i64>),
    /// Any other keys.
    Bytes {
        /// The concatenated keys.
        bytes: Vec<u8>,
        /// The end offset of each key in `bytes`.
        ends: Vec<usize>,
    },
}

/// Appends one field's value at a slot to a key.
type KeyPartWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

impl Keys {
    /// Encodes the composite key of `field_ids` at each of `slots`.
    pub fn from_fields(data: &ConvertedBatch<'_>, field_ids: &[FieldId], slots: &[u32]) -> Self {
        if let [id] = field_ids
            && data.fields[*id].logical_type() == LogicalType::Int
            && let UnscaledValues::Int64(ints) = data.values(*id).unscaled_values()
        {
            return Self::Ints(slots.iter().map(|slot| ints[*slot as usize]).collect());
        }

        let part_writers: Vec<_> =
            field_ids.iter().map(|id| create_part_writer(data, *id)).collect();
        let mut bytes = Vec::new();
        let mut ends = Vec::with_capacity(slots.len());
        for slot in slots {
            for (index, write_part) in part_writers.iter().enumerate() {
                if index > 0 {
                    bytes.push(PART_SEPARATOR);
                }
                write_part(*slot as usize, &mut bytes);
            }
            ends.push(bytes.len());
        }
        Self::Bytes { bytes, ends }
    }

    /// Returns the number of keys.
    pub fn len(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.len(),
            Self::Bytes { ends, .. } => ends.len(),
        }
    }

    /// Returns whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Calls `visit` with the bytes of each key. Integers are little-endian.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Ints(ints) => ints.iter().for_each(|int| visit(&int.to_le_bytes())),
            Self::Bytes { bytes, ends } => split_keys(bytes, ends).for_each(visit),
        }
    }
}

fn create_part_writer<'a>(data: &'a ConvertedBatch<'_>, id: FieldId) -> KeyPartWriter<'a> {
    let values = data.values(id);
    match values.field().logical_type() {
        LogicalType::String => {
            Box::new(move |slot, key| key.extend_from_slice(values.value(slot).text.as_bytes()))
        }
        LogicalType::Any => Box::new(move |slot, key| write_untyped_key(values.value(slot), key)),
        LogicalType::Object | LogicalType::List => Box::new(move |slot, key| {
            let mut json = Vec::new();
            write_field(values.data, id, slot, true, &mut json);
            let tag = if json.starts_with(b"[") { Tag::List } else { Tag::Object };
            write_untyped_key(Value::new(tag, &String::from_utf8_lossy(&json)), key);
        }),
        LogicalType::Float => {
            let floats = values.array().as_primitive::<Float64Type>();
            // Adding zero normalizes -0.0 to 0.0.
            Box::new(move |slot, key| {
                key.extend_from_slice(&(floats.value(slot) + 0.0).to_le_bytes())
            })
        }
        logical_type => {
            let unscaled = values.unscaled_values();
            let width = if matches!(unscaled, UnscaledValues::Int128(_)) { 16 } else { 8 };
            Box::new(move |slot, key| {
                key.extend_from_slice(&unscaled.get(slot).to_le_bytes()[..width]);
                if matches!(logical_type, LogicalType::Time | LogicalType::Timestamp) {
                    key.extend_from_slice(
                        get_submicrosecond_digits(values.value(slot).text).as_bytes(),
                    );
                }
            })
        }
    }
}

/// Appends the key of an untyped `value`. Numbers compare by value, and objects in any key order.
pub fn write_untyped_key(value: Value<'_>, key: &mut Vec<u8>) {
    if value.tag.is_textual() {
        key.push(b'"');
        key.extend_from_slice(value.text.as_bytes());
    } else {
        json::write_canonical(key, value);
    }
}
