//! The `read` options, which describe the dialect of the input files.

use encoding_rs::Encoding;
use regex::Regex;
use serde_json::json;

use super::{
    node::Node,
    schema::{self, KeyDefinition},
};
use crate::{diagnostics::ContractError, types::Separators};

const DEFAULT_QUOTE: Option<u8> = Some(b'"');

/// The dialect of the input files.
#[derive(Debug, Clone, PartialEq)]
pub struct ReadOptions {
    /// The cell delimiter. If `None`, it is detected from the header.
    pub delimiter: Option<u8>,
    /// The quote character. `None` disables quoting.
    pub quote: Option<u8>,
    /// The text encoding. If `None`, it is UTF-8 unless the file declares another.
    pub encoding: Option<&'static Encoding>,
    /// Strings that are null in every declared field.
    pub null_values: Vec<String>,
    /// The separators in numbers.
    pub separators: Separators,
    /// Whether spaces around unquoted cells are removed.
    pub trim: bool,
    /// The number of lines to skip at the start of each file.
    pub skip_rows: usize,
    /// The column names of a file that has no header.
    pub columns: Option<Vec<String>>,
    /// The row that must end each file.
    pub trailer: Option<Trailer>,
    /// The read mode for merged spreadsheet cells.
    pub merged_cells: MergedCells,
}

/// The read mode for a spreadsheet cell that is covered by a merged cell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MergedCells {
    /// Reject its record.
    #[default]
    Reject,
    /// Use the value of the merged cell.
    Fill,
    /// Read it as null.
    Null,
}

const MERGED_CELLS: &[(&str, MergedCells)] =
    &[("reject", MergedCells::Reject), ("fill", MergedCells::Fill), ("null", MergedCells::Null)];

/// A required last row, which is not a record.
#[derive(Debug, Clone)]
pub struct Trailer {
    /// The pattern that the row must match.
    pub pattern: Regex,
    /// The 1-based index of the cell that contains the record count.
    pub count_column: Option<usize>,
}

impl PartialEq for Trailer {
    fn eq(&self, other: &Self) -> bool {
        self.pattern.as_str() == other.pattern.as_str() && self.count_column == other.count_column
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: DEFAULT_QUOTE,
            encoding: None,
            null_values: Vec::new(),
            separators: Separators { decimal: '.', thousands: None },
            trim: true,
            skip_rows: 0,
            columns: None,
            trailer: None,
            merged_cells: MergedCells::default(),
        }
    }
}

impl ReadOptions {
    /// Parses the `read` mapping. `coerce` is the default of `trim`.
    pub fn parse(node: Option<&Node>, coerce: bool) -> Result<Self, ContractError> {
        let Some(node) = node else { return Ok(Self { trim: coerce, ..Self::default() }) };
        node.validate_keys(&KeyDefinition::list_names(READ_OPTIONS))?;

        let options = Self {
            delimiter: node.parse_key("delimiter", parse_punctuation)?,
            quote: node.parse_key("quote", parse_quote)?.unwrap_or(DEFAULT_QUOTE),
            encoding: node.parse_key("encoding", parse_encoding)?,
            null_values: node.parse_key("null_values", Node::parse_strings)?.unwrap_or_default(),
            separators: Separators {
                decimal: node.parse_key("decimal", parse_separator)?.unwrap_or('.'),
                thousands: node.parse_key("thousands", parse_separator)?,
            },
            trim: node.parse_key("trim", Node::parse_bool)?.unwrap_or(coerce),
            skip_rows: node.parse_key("skip_rows", Node::parse_usize)?.unwrap_or(0),
            columns: node.parse_key("columns", Node::parse_strings)?,
            trailer: node.parse_key("trailer", parse_trailer)?,
            merged_cells: node.parse_key("merged_cells", parse_merged_cells)?.unwrap_or_default(),
        };

        if options.delimiter.is_some() && options.delimiter == options.quote {
            return Err(node.error("`delimiter` and `quote` must differ"));
        }
        if options.separators.thousands == Some(options.separators.decimal) {
            return Err(node
                .error("`thousands` and `decimal` must differ")
                .with_help("for 1.234,50 write `thousands: \".\"` and `decimal: \",\"`"));
        }
        Ok(options)
    }

    /// Returns whether any option that affects the file layout, and not only values, is set.
    fn has_layout_options(&self) -> bool {
        self.delimiter.is_some()
            || self.quote != DEFAULT_QUOTE
            || self.encoding.is_some()
            || self.skip_rows > 0
            || self.columns.is_some()
            || self.trailer.is_some()
    }

    /// Resets the layout options, for a table that Rowgate wrote. Returns `None` if none is set.
    pub fn without_layout_options(&self) -> Option<Self> {
        self.has_layout_options().then(|| Self {
            null_values: self.null_values.clone(),
            separators: self.separators,
            trim: self.trim,
            merged_cells: self.merged_cells,
            ..Self::default()
        })
    }

    /// Returns whether these options could misread Rowgate's own output: CSV if `is_table`, else JSON.
    pub fn may_misread_output(&self, is_table: bool) -> bool {
        let affects_tables = self.delimiter.is_some_and(|delimiter| delimiter != b',')
            || self.quote != DEFAULT_QUOTE
            || self.columns.is_some();
        (is_table && affects_tables)
            || self.encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8)
            || self.skip_rows > 0
            || self.trailer.is_some()
            || self.separators.decimal != '.'
    }
}

fn parse_punctuation(node: &Node) -> Result<u8, ContractError> {
    let text = node.text()?;
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\\\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(node.error(format!(
            "expected one ASCII punctuation character, such as \";\" or \"\\t\", not {text:?}"
        ))),
    }
}

fn parse_quote(node: &Node) -> Result<Option<u8>, ContractError> {
    if node.is_null() || matches!(node.text()?, "" | "none" | "false") {
        return Ok(None);
    }
    parse_punctuation(node).map(Some)
}

fn parse_separator(node: &Node) -> Result<char, ContractError> {
    let text = node.text()?;
    match text.parse::<char>() {
        Ok(separator) if !separator.is_alphanumeric() && !matches!(separator, '+' | '-') => {
            Ok(separator)
        }
        _ => {
            Err(node
                .error(format!("expected one separator character, such as \",\", not {text:?}")))
        }
    }
}

fn parse_encoding(node: &Node) -> Result<&'static Encoding, ContractError> {
    const COMMON_LABELS: [&str; 6] =
        ["utf-8", "utf-16le", "windows-1252", "latin1", "shift_jis", "gbk"];

    let label = node.text()?;
    [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], "")]
        .iter()
        .find_map(|candidate| Encoding::for_label_no_replacement(candidate.as_bytes()))
        .ok_or_else(|| {
            node.error(format!("unknown encoding `{label}`")).with_suggestion(label, COMMON_LABELS)
        })
}

fn parse_merged_cells(node: &Node) -> Result<MergedCells, ContractError> {
    if node.is_null() {
        return Ok(MergedCells::Null);
    }
    node.parse_choice("`merged_cells`", MERGED_CELLS)
}

const TRAILER_KEYS: [&str; 2] = ["match", "count"];

fn parse_trailer(node: &Node) -> Result<Trailer, ContractError> {
    node.validate_keys(&TRAILER_KEYS)?;
    let count_column = node.parse_key("count", |count| match count.parse_usize()? {
        0 => Err(count.error("`count` is a 1-based cell index, so it cannot be 0")),
        index => Ok(index),
    })?;
    Ok(Trailer { pattern: node.require("match")?.parse_regex()?, count_column })
}

/// The keys of the `read` mapping.
pub(crate) const READ_OPTIONS: &[KeyDefinition] = &[
    KeyDefinition {
        name: "delimiter",
        summary: "The cell delimiter of a CSV file: one ASCII character, or `tab`.",
        details: "By default it is detected from the header.",
        value_schema: schema::build_any_schema,
        example: "read: {delimiter: \";\"}\nfields: {id: int}",
    },
    KeyDefinition {
        name: "quote",
        summary: "The quote character of a CSV file, or `none` to disable quoting.",
        details: "The default is `\"`.",
        value_schema: schema::build_any_schema,
        example: "read: {quote: none}\nfields: {name: string}",
    },
    KeyDefinition {
        name: "encoding",
        summary: "The text encoding, as a WHATWG label such as `windows-1252` or `shift_jis`.",
        details: "The default is UTF-8, or UTF-16 if the file starts with its byte order mark.",
        value_schema: schema::build_scalar_schema,
        example: "read: {encoding: windows-1252}\nfields: {name: string}",
    },
    KeyDefinition {
        name: "null_values",
        summary: "Strings that are null in every declared field.",
        details: "",
        value_schema: schema::build_any_schema,
        example: "read: {null_values: [N/A, \"-\"]}\nfields: {quantity: int}",
    },
    KeyDefinition {
        name: "decimal",
        summary: "The decimal separator of numbers in text.",
        details: "The default is `.`.",
        value_schema: schema::build_any_schema,
        example: "read: {decimal: \",\"}\nfields: {price: float}",
    },
    KeyDefinition {
        name: "thousands",
        summary: "The thousands separator of numbers in text.",
        details: "It is accepted only between groups of three digits.",
        value_schema: schema::build_any_schema,
        example: "read: {thousands: \".\", decimal: \",\"}\nfields: {price: float}",
    },
    KeyDefinition {
        name: "trim",
        summary: "Whether spaces around an unquoted cell are removed.",
        details: "The default is the value of `coerce`.",
        value_schema: schema::build_boolean_schema,
        example: "read: {trim: false}\nfields: {code: string}",
    },
    KeyDefinition {
        name: "skip_rows",
        summary: "The number of lines to skip at the start of the file.",
        details: "They are skipped before the header is searched for.",
        value_schema: schema::build_count_schema,
        example: "read: {skip_rows: 2}\nfields: {id: int}",
    },
    KeyDefinition {
        name: "columns",
        summary: "The column names of a file that has no header.",
        details: "",
        value_schema: schema::build_scalar_list_schema,
        example: "read: {columns: [id, name]}\nfields: {id: int, name: string}",
    },
    KeyDefinition {
        name: "trailer",
        summary: "A required last row, which must match the regular expression `match`.",
        details: "If `count` is set, the cell at that 1-based index must equal the number of records.",
        value_schema: || schema::build_object_schema(TRAILER_KEYS, |_| json!({})),
        example: "read:\n  trailer: {match: ^TOTAL, count: 2}\nfields: {id: int, name: string}",
    },
    KeyDefinition {
        name: "merged_cells",
        summary: "How to read a spreadsheet cell that is covered by a merged cell.",
        details: "`reject` (the default) rejects its record, `fill` copies the merged cell's value, \
            and `null` reads it as null. See [Spreadsheets](formats.md#spreadsheets).",
        value_schema: || json!({"anyOf": [schema::build_choice_schema(MERGED_CELLS), {"type": "null"}]}),
        example: "read: {merged_cells: fill}\nfields: {region: string}",
    },
];
