//! Adapts XML values to a field's type, because XML is untyped and has no syntax for a list of one item.

use std::sync::Arc;

use crate::{
    json,
    types::{Cell, Cells, LogicalType, Tag, TextBuffer},
};

/// Wraps single values in a list or an object as `logical_type` requires, and marks other strings as untyped.
pub fn adapt_xml_cells(logical_type: LogicalType, cells: &mut Cells, text: &mut String) {
    let mut buffer = TextBuffer::appending_to(text);
    for cell in Arc::make_mut(cells).iter_mut().filter(|cell| !cell.is_absent()) {
        let mut wrap_value = |tag, prefix: &str, suffix: &str| {
            let mut json = prefix.as_bytes().to_vec();
            json::write_value(&mut json, cell.value(text));
            buffer.push_cell(tag, &(String::from_utf8_lossy(&json) + suffix))
        };
        *cell = match (logical_type, cell.tag()) {
            (LogicalType::List, tag) if tag != Tag::List => wrap_value(Tag::List, "[", "]"),
            (LogicalType::Object, tag) if tag.is_string() && cell.text(text).trim().is_empty() => {
                Cell::NULL
            }
            (LogicalType::Object, tag) if tag.is_string() => {
                wrap_value(Tag::Object, "{\"_text\":", "}")
            }
            (_, tag) if tag.is_string() => Cell::new(Tag::Quoted, cell.span()),
            _ => *cell,
        };
    }
    buffer.append_to(text);
}
