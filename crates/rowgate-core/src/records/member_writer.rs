//! The fast path for writing one field of many records as a JSON member.
//!
//! The key and the value are copied as fixed-size blocks and then truncated to their length, so
//! neither the length of a value nor its absence causes a branch.

use crate::{
    convert::{ConvertedBatch, get_output_tag},
    fields::FieldId,
    json::find_special_bytes,
    types::{Cell, Tag},
};

/// The maximum length of a key prefix or a value in the fast path.
const BLOCK_BYTES: usize = 32;
/// An upper bound on the output bytes that writing one member can overwrite.
const WINDOW_BYTES: usize = 128;

/// Writes the values of one top-level field.
pub struct MemberWriter<'a> {
    id: FieldId,
    cells: &'a [Cell],
    text: &'a str,
    /// A comma, the key, a colon and an opening quote.
    prefix: [u8; BLOCK_BYTES],
    /// Indexed by [`Cell::tag_code`].
    layouts: [MemberLayout; 16],
}

/// The output encoding of the values with one tag.
#[derive(Clone, Copy, Default)]
struct MemberLayout {
    has_fast_path: bool,
    may_need_escapes: bool,
    /// The number of bytes of [`MemberWriter::prefix`] to keep.
    prefix_length: u8,
    /// 1 if the value has a closing quote.
    suffix_length: u8,
}

impl MemberLayout {
    /// `prefix_length` includes the opening quote.
    fn new(output_tag: Tag, prefix_length: u8) -> Self {
        let empty = Self { has_fast_path: true, ..Self::default() };
        match output_tag {
            Tag::Missing => empty,
            Tag::Null | Tag::Object | Tag::List => Self::default(),
            Tag::Number | Tag::Bool => Self { prefix_length: prefix_length - 1, ..empty },
            _ => Self {
                may_need_escapes: output_tag != Tag::Plain,
                prefix_length,
                suffix_length: 1,
                ..empty
            },
        }
    }
}

impl<'a> MemberWriter<'a> {
    pub fn new(data: &'a ConvertedBatch<'_>, id: FieldId) -> Self {
        let field = &data.fields[id];
        let column = &data.columns[id];
        let prefix_text = [",", &field.json_key, "\""].concat();

        let mut prefix = [0; BLOCK_BYTES];
        let mut layouts = [MemberLayout::default(); 16];
        if prefix_text.len() <= BLOCK_BYTES && !column.has_children() {
            prefix[..prefix_text.len()].copy_from_slice(prefix_text.as_bytes());
            for tag in Tag::ALL {
                layouts[tag as usize] =
                    MemberLayout::new(get_output_tag(field, tag), prefix_text.len() as u8);
            }
        }
        Self { id, cells: &column.cells, text: &data.batch.text, prefix, layouts }
    }

    /// Writes `,"key":value` for `row`, or nothing if the value is missing, and returns the length.
    ///
    /// Returns `None` if the value needs the slow path.
    #[inline(always)]
    fn write_member(&self, row: usize, window: &mut [u8; WINDOW_BYTES]) -> Option<usize> {
        let cell = self.cells[row];
        let layout = self.layouts[cell.tag_code() as usize];
        let value = cell.padded_block::<BLOCK_BYTES>(self.text).filter(|_| layout.has_fast_path)?;
        // The modulo never changes the length. It lets the compiler remove the bounds checks.
        let prefix_length = usize::from(layout.prefix_length) % (2 * BLOCK_BYTES);
        let length = cell.span().len();
        if layout.may_need_escapes {
            let [low, high] = value.as_chunks().0 else { return None };
            let special_bytes = u64::from(find_special_bytes(low) | find_special_bytes(high) << 16);
            if special_bytes & ((1 << length) - 1) != 0 {
                return None;
            }
        }

        window[..BLOCK_BYTES].copy_from_slice(&self.prefix);
        window[prefix_length..prefix_length + BLOCK_BYTES].copy_from_slice(value);
        window[prefix_length + length] = b'"';
        Some(prefix_length + length + usize::from(layout.suffix_length))
    }
}

/// Appends a line of JSON to `out` for each of `rows`.
///
/// `write_by_slow_path` appends a member that the fast path declines, and `write_unknown` appends the
/// undeclared members of a row for which `has_unknown` is true. Both write a comma before each member.
#[inline]
pub fn write_lines(
    writers: &[MemberWriter<'_>],
    rows: impl Iterator<Item = usize>,
    write_by_slow_path: impl Fn(FieldId, usize, &mut Vec<u8>),
    has_unknown: impl Fn(usize) -> bool,
    write_unknown: impl Fn(usize, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    // `out` is padded beyond `offset`, which is the end of the written data.
    let mut offset = out.len();
    let append_at = |out: &mut Vec<u8>, offset: usize, write: &dyn Fn(&mut Vec<u8>)| {
        out.truncate(offset);
        write(out);
        let end = out.len();
        out.resize(end + 2 * WINDOW_BYTES, 0);
        end
    };

    for row in rows {
        let start = offset;
        for writer in writers {
            if out.len() < offset + 2 * WINDOW_BYTES {
                out.resize(offset + 8 * WINDOW_BYTES, 0);
            }
            let window = out[offset..].first_chunk_mut();
            offset = match window.and_then(|window| writer.write_member(row, window)) {
                Some(length) => offset + length,
                None => append_at(out, offset, &|out| write_by_slow_path(writer.id, row, out)),
            };
        }
        if has_unknown(row) {
            offset = append_at(out, offset, &|out| write_unknown(row, out));
        }

        // The opening brace replaces the comma of the first member.
        out[start] = b'{';
        offset = offset.max(start + 1) + 2;
        out[offset - 2..offset].copy_from_slice(b"}\n");
    }
    out.truncate(offset);
}
