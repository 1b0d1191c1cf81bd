//! The columns that are appended to a rejected record.

use crate::json;

/// The column with the reasons why a record is invalid.
pub const REASON_COLUMN: &str = "error_reason";
/// The column with the text of an unparsed record, and any replay marker.
pub const RAW_COLUMN: &str = "_raw";
/// The column with the position of a rejected broker message.
pub const SOURCE_COLUMN: &str = "_source";

/// Returns whether `name` is `added_name`, with any leading underscores that resolved a name collision.
pub fn is_added_column(name: &str, added_name: &str) -> bool {
    name.strip_suffix(added_name).is_some_and(|prefix| prefix.bytes().all(|byte| byte == b'_'))
}

/// Returns the index of the last `error_reason` column in `names` that is directly followed by `_raw`.
pub(crate) fn find_reason_column<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<usize> {
    let pairs = names.clone().zip(names.skip(1)).enumerate();
    pairs
        .filter(|(_, (name, next_name))| {
            is_added_column(name, REASON_COLUMN) && is_added_column(next_name, RAW_COLUMN)
        })
        .map(|(index, _)| index)
        .last()
}

/// Returns whether `names` has adjacent `error_reason` and `_raw` columns, as a table of rejects does.
pub fn is_rejects_header<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
    find_reason_column(names).is_some()
}

/// Returns the name of the last member of the JSON object `record`, if it is an `error_reason` string.
pub fn find_last_reason_name(record: &str) -> Option<String> {
    if !record.starts_with('{') || !record.contains(REASON_COLUMN) {
        return None;
    }
    let mut reason_name = None;
    json::for_each_member(record, |name, value| {
        reason_name =
            (is_added_column(name, REASON_COLUMN) && value.tag.is_string()).then(|| name.into());
    })
    .ok()?;
    reason_name
}
