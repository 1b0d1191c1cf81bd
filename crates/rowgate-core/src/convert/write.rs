//! Writes converted values as JSON.

use super::{ChildLayout, ConvertedBatch};
use crate::{
    batch::UndeclaredMembers,
    fields::{Field, FieldId},
    json::{self, ObjectWriter},
    types::{LogicalType, Tag, Value},
};

/// Returns the tag with which a converted cell of `field` is written, given the cell's input `tag`.
#[inline]
pub(crate) fn get_output_tag(field: &Field, tag: Tag) -> Tag {
    use LogicalType::*;
    match (field.logical_type(), tag) {
        (Any | Object | List, tag) | (_, tag @ (Tag::Missing | Tag::Null)) => tag,
        (Int | Float | Decimal { .. }, _) => Tag::Number,
        (Bool, _) => Tag::Bool,
        (String, Tag::Text | Tag::Bare | Tag::Quoted | Tag::Literal | Tag::Error) => Tag::Text,
        (String | Date | Time | Timestamp, _) => Tag::Plain,
    }
}

/// Adds field `id` at `slot` to `object`, unless the value is missing.
pub(crate) fn write_member(
    data: &ConvertedBatch<'_>,
    id: FieldId,
    slot: usize,
    keep_unknown: bool,
    object: &mut ObjectWriter<'_>,
) {
    if data.columns[id].cells[slot].tag() != Tag::Missing {
        let out = object.start_quoted_member(&data.fields[id].json_key);
        write_field(data, id, slot, keep_unknown, out);
    }
}

/// Adds the undeclared `members` at `slot` to `object`. `text` is the batch's text.
pub(crate) fn write_unknown_members(
    members: &UndeclaredMembers,
    slot: usize,
    text: &str,
    object: &mut ObjectWriter<'_>,
) {
    for (name_index, cell) in members.get_members(slot) {
        json::write_value(
            object.start_member(&members.names[*name_index as usize]),
            cell.value(text),
        );
    }
}

/// Writes field `id` at `slot` as JSON. Undeclared members of objects are included if `keep_unknown` is set.
pub fn write_field(
    data: &ConvertedBatch<'_>,
    id: FieldId,
    slot: usize,
    keep_unknown: bool,
    out: &mut Vec<u8>,
) {
    let field = &data.fields[id];
    let column = &data.columns[id];
    let text = data.batch.text.as_str();
    let cell = column.cells[slot];
    if !column.present.value(slot) {
        // A value that failed conversion is written as it was read.
        return json::write_value(out, cell.value(text));
    }

    match &column.children {
        ChildLayout::None => {
            json::write_value(out, Value::new(get_output_tag(field, cell.tag()), cell.text(text)));
        }
        ChildLayout::Members(unknown_members) => {
            let mut object = ObjectWriter::open(out);
            for &child_id in &field.children {
                write_member(data, child_id, slot, keep_unknown, &mut object);
            }
            if keep_unknown {
                write_unknown_members(unknown_members, slot, text, &mut object);
            }
            object.close();
        }
        ChildLayout::Items(offsets) => {
            out.push(b'[');
            for item_slot in offsets[slot]..offsets[slot + 1] {
                if item_slot > offsets[slot] {
                    out.push(b',');
                }
                write_field(data, field.children[0], item_slot as usize, keep_unknown, out);
            }
            out.push(b']');
        }
    }
}
