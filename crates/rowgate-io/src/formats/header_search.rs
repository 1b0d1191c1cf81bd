//! Header detection shared by CSV and spreadsheets: which row is the header, whether the rows above
//! it can be skipped, and whether a later row repeats it.

use std::cmp::Reverse;

use rowgate_core::{
    batch::FieldNames,
    convert::ProbeOutcome,
    formatting::format_count,
    types::{ConversionOptions, LogicalType, Tag, Value, number::is_json_number},
};

use crate::source::SourceDiagnostic;

/// The number of non-blank rows that are header candidates.
pub const MAX_HEADER_ROWS: usize = 50;

/// The `error_reason` of a record that repeats the header row.
pub const REPEATED_HEADER: &str = "repeats the header row";

/// Orders header candidates. The greatest is the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeaderScore {
    /// Whether the row names at least one field, and every field that is not optional.
    pub is_complete: bool,
    /// Zero for a complete row, so that the first complete row wins.
    partial_field_count: usize,
    position: Reverse<usize>,
    field_count: usize,
}

impl HeaderScore {
    /// `position` increases down the file. The pair comes from [`FieldNames::build_header_scorer`].
    pub fn new(position: usize, (field_count, has_required_fields): (usize, bool)) -> Self {
        let is_complete = has_required_fields && field_count > 0;
        let partial_field_count = if is_complete { 0 } else { field_count };
        Self { is_complete, partial_field_count, position: Reverse(position), field_count }
    }
}

/// A non-blank row above the header.
pub struct PreambleRow {
    /// Empty cells have empty text.
    pub cells: Vec<(Tag, String)>,
    /// False in a spreadsheet, which does not store the empty cells at the end of a row.
    pub has_fixed_width: bool,
}

impl PreambleRow {
    /// Whether the row has no value past the last column of `header`.
    fn fits_within(&self, header: &[String]) -> bool {
        self.cells.iter().skip(header.len()).all(|(_, text)| text.is_empty())
    }

    fn is_narrower_than(&self, header: &[String]) -> bool {
        self.has_fixed_width && self.cells.len() < count_named_columns(header)
    }

    fn count_filled_cells(&self) -> usize {
        self.cells.iter().filter(|(_, text)| !text.is_empty()).count()
    }
}

/// Returns the width of `header` without the unnamed columns at its end.
pub fn count_named_columns(header: &[String]) -> usize {
    header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
}

/// Reports `row_count` skipped rows as a note, or as an error if they `may_contain_records`.
///
/// `position_prefix`, such as `"on line"`, precedes `header_line` in the message.
pub fn describe_preamble(
    source: &str,
    row_count: usize,
    may_contain_records: bool,
    (position_prefix, header_line): (&str, u64),
) -> Option<SourceDiagnostic> {
    if row_count == 0 {
        return None;
    }
    let rows = format_count(row_count as u64, "row");
    let header_position = format!("{position_prefix} {header_line}");
    Some(if may_contain_records {
        SourceDiagnostic::Error(format!(
            "{source} has {rows} above the header {header_position}, and they look like data; \
             move the header to the top, or set `read.skip_rows: {}` to skip them",
            header_line - 1
        ))
    } else {
        SourceDiagnostic::Note(format!(
            "{source}: skipped {rows} above the header {header_position}"
        ))
    })
}

/// Whether a row of `preamble` could be a record under `header`, or under an earlier header.
pub fn contains_records(preamble: &[PreambleRow], header: &[String], names: &FieldNames) -> bool {
    matches_columns(preamble, header, names, 2) || contains_earlier_export(preamble, names)
}

/// Whether `preamble` has a header and records of its own, as a concatenated export with fewer columns does.
pub fn contains_earlier_export(preamble: &[PreambleRow], names: &FieldNames) -> bool {
    let score_names = names.build_header_scorer();
    preamble.iter().enumerate().any(|(index, row)| {
        let earlier_header: Vec<String> = row.cells.iter().map(|(_, text)| text.clone()).collect();
        let (field_count, _) = score_names(&earlier_header);
        let has_only_field_names = field_count == count_named_columns(&earlier_header);
        let min_filled_rows = if has_only_field_names && field_count > 1 { 1 } else { 2 };
        field_count > 0
            && matches_columns(&preamble[index + 1..], &earlier_header, names, min_filled_rows)
    })
}

/// Whether `rows` could be records under `header`. If every field is a string or is untyped,
/// at least `min_filled_rows` rows must fill more than half of the columns.
fn matches_columns(
    rows: &[PreambleRow],
    header: &[String],
    names: &FieldNames,
    min_filled_rows: usize,
) -> bool {
    let conversions = names.find_conversions(header);
    let candidates = rows.iter().filter(|row| row.fits_within(header));
    let has_typed_value = |row: &PreambleRow| {
        // A short row of a preamble starts with a label, which a date or an amount may follow.
        let is_short = row.is_narrower_than(header);
        let tested_count = if is_short { usize::from(row.cells.len() > 1) } else { header.len() };
        row.cells.iter().zip(&conversions).take(tested_count).any(|((tag, text), conversion)| {
            conversion.is_some_and(|conversion| is_typed_value(conversion, Value::new(*tag, text)))
        })
    };
    if candidates.clone().any(has_typed_value) {
        return true;
    }
    let has_only_strings = conversions.iter().flatten().all(|conversion| {
        matches!(conversion.logical_type, LogicalType::String | LogicalType::Any)
    });
    let is_filled = |row: &&PreambleRow| {
        !row.is_narrower_than(header) && 2 * row.count_filled_cells() > count_named_columns(header)
    };
    has_only_strings && candidates.filter(is_filled).count() >= min_filled_rows
}

/// Whether `value` converts to a type that is not text. For an untyped field, that is a number.
fn is_typed_value(conversion: &ConversionOptions, value: Value<'_>) -> bool {
    match conversion.logical_type {
        LogicalType::String => false,
        LogicalType::Any => is_json_number(value.text.as_bytes()),
        _ => !matches!(conversion.probe_value(value), ProbeOutcome::Failed | ProbeOutcome::Null),
    }
}

/// The error for a later header whose records would be read into the wrong columns.
pub const REORDERED_HEADER: &str = "a second header has the columns in another order; \
    split the file at that header, and check the parts as separate inputs";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderMatch {
    /// All the names, or most of them, each in its own column.
    Repeated,
    /// All the names, in other columns.
    Reordered,
}

/// Recognizes a row that repeats the header, as in concatenated exports.
pub struct HeaderMatcher {
    names: Vec<String>,
    /// The names in lower case and sorted. `None` if only an exact repeat counts, because data
    /// could resemble the header by chance: with one column, or with one-letter names.
    normalized_names: Option<Vec<String>>,
    /// For each first byte in lower case, a bit for each length of a name, modulo 64.
    length_masks: Box<[u64; 256]>,
}

impl HeaderMatcher {
    pub fn new(header: &[String]) -> Self {
        let names = header[..count_named_columns(header)].to_vec();
        let mut length_masks = Box::new([0; 256]);
        for name in names.iter().map(String::as_bytes).filter(|name| !name.is_empty()) {
            length_masks[usize::from(name[0].to_ascii_lowercase())] |= 1 << (name.len() % 64);
        }
        let is_distinctive = names.len() > 1 && names.iter().all(|name| name.len() != 1);
        let normalized_names =
            is_distinctive.then(|| normalize_names(names.iter().map(String::as_str)));
        Self { names, normalized_names, length_masks }
    }

    /// The first named column. A row can match only if [`Self::may_match`] is true for its cell there.
    pub fn probe_column(&self) -> Option<usize> {
        self.names.iter().position(|name| !name.is_empty())
    }

    /// Whether a name starts with `byte`, in either letter case.
    pub fn has_name_starting_with(&self, byte: u8) -> bool {
        self.length_masks[usize::from(byte.to_ascii_lowercase())] != 0
    }

    /// A prefilter on the first byte and the length. False means that `cell` is not a column name.
    #[inline]
    pub fn may_match(&self, cell: &[u8]) -> bool {
        cell.first().is_some_and(|first| {
            self.length_masks[usize::from(first.to_ascii_lowercase())] >> (cell.len() % 64) & 1 == 1
        })
    }

    /// Compares a row with the header. `get_cell` returns the row's text at a column index.
    pub fn match_row<'a>(&self, get_cell: impl Fn(usize) -> &'a str) -> Option<HeaderMatch> {
        if !self.may_match(get_cell(self.probe_column()?).as_bytes()) {
            return None;
        }
        let cells = (0..self.names.len()).map(&get_cell);
        let Some(normalized_names) = &self.normalized_names else {
            let is_exact_repeat = cells.eq(self.names.iter().map(String::as_str));
            return is_exact_repeat.then_some(HeaderMatch::Repeated);
        };

        let mut named_count = 0;
        let mut equal_count = 0;
        let mut has_only_names = true;
        for (cell, name) in cells.clone().zip(&self.names).filter(|(_, name)| !name.is_empty()) {
            named_count += 1;
            equal_count += usize::from(cell.eq_ignore_ascii_case(name));
            has_only_names &= self.may_match(cell.as_bytes());
        }
        if has_only_names
            && equal_count < named_count
            && normalize_names(cells) == *normalized_names
        {
            Some(HeaderMatch::Reordered)
        } else {
            (2 * equal_count > named_count).then_some(HeaderMatch::Repeated)
        }
    }
}

fn normalize_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<String> = names.map(str::to_ascii_lowercase).collect();
    names.sort_unstable();
    names
}

/// Returns the error message for writing a record that equals the header.
pub fn describe_record_equal_to_header() -> String {
    "a record's values equal the column names, so it would be read back as a repeated header; \
     write JSON Lines or Parquet"
        .to_owned()
}
