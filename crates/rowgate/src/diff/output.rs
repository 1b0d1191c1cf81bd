//! Presents differences as rows for `--out`, and as the samples and hints of the result.

use std::ops::Range;

use rowgate_core::{
    REDACTED,
    records::{Escaping, Header, Row, Rows, make_unique_name},
    types::{Tag, Value, number::Digits},
};

use super::{
    Diff, SIDE_NAMES,
    columns::ColumnPair,
    join::Difference,
    result::{DifferenceSample, NamedValues},
    row::decode_section,
};
use crate::{compare::Datum, scan::is_same_column_name};

/// For each side that has a readable row, its values by column index.
type DecodedRows<'d> = [Option<Vec<Datum<'d>>>; 2];

/// The columns of the output.
pub struct OutputLayout {
    /// Every column pair, with the key columns first.
    pub columns: Vec<ColumnPair>,
    key_column_count: usize,
    /// The indexes of the compared columns that are not in the key, in output order.
    pub value_columns: Vec<usize>,
    has_unreadable: bool,
    /// Whether the contract has a sensitive field, which an unreadable record's text may contain.
    has_sensitive: bool,
}

impl OutputLayout {
    pub fn new(diff: &Diff, columns: Vec<ColumnPair>, unreadable_count: u64) -> Self {
        let key_column_count = diff.options.key.len();
        let mut value_columns: Vec<usize> =
            (key_column_count..columns.len()).filter(|index| columns[*index].is_compared).collect();
        // The index of a late column depends on thread timing, so those are ordered by name.
        value_columns.sort_by_key(|index| {
            let column = &columns[*index];
            column.is_discovered_late.then_some(&column.name)
        });

        Self {
            columns,
            key_column_count,
            value_columns,
            has_unreadable: unreadable_count > 0,
            has_sensitive: diff.contract.fields.iter().any(|field| field.contains_sensitive()),
        }
    }

    /// Returns the value at `column_index`, masked if the column is sensitive.
    fn mask_value<'d>(&self, values: &[Datum<'d>], column_index: usize) -> Datum<'d> {
        if self.columns[column_index].is_sensitive {
            Datum::Text(REDACTED)
        } else {
            values[column_index]
        }
    }

    fn decode_rows<'d>(&self, difference: &'d Difference) -> DecodedRows<'d> {
        [0, 1].map(|side_index| {
            let row = difference.row(side_index).filter(|row| !row.is_unreadable())?;
            let mut values = vec![Datum::Null; self.columns.len()];
            row.decode_original(self.key_column_count, &mut values);
            Some(values)
        })
    }

    /// Returns a hint for each column of `difference` whose values look equal but are not.
    pub fn list_hints(&self, difference: &Difference) -> Vec<String> {
        let [Some(left), Some(right)] = self.decode_rows(difference) else { return Vec::new() };

        let mut hints = Vec::new();
        for &column_index in &difference.columns {
            if let Some(cause) = describe_cause(left[column_index], right[column_index]) {
                let name = &self.columns[column_index].name;
                hints.push(format!("values of {name} differ in {cause}"));
            }
        }
        hints
    }

    pub fn build_sample(&self, difference: &Difference) -> DifferenceSample {
        let sides = self.decode_rows(difference);
        let key = match sides.iter().flatten().next() {
            Some(values) => self.name_values(values, 0..self.key_column_count),
            None => NamedValues::new(),
        };

        // A pair shows the columns that differ, and an unpaired row shows all of its columns.
        let shown_columns = self.value_columns.iter().copied().filter(|column_index| {
            difference.columns.is_empty() || difference.columns.contains(column_index)
        });
        let [left, right] =
            sides.map(|values| Some(self.name_values(&values?, shown_columns.clone())));
        DifferenceSample { difference: difference.kind_name(), key, left, right }
    }

    fn name_values(
        &self,
        values: &[Datum<'_>],
        column_indexes: impl Iterator<Item = usize>,
    ) -> NamedValues {
        column_indexes
            .map(|index| {
                (self.columns[index].name.clone(), self.mask_value(values, index).to_json())
            })
            .collect()
    }

    /// Returns the comma-separated names of the columns in which `difference` differs.
    fn join_changed_names(&self, difference: &Difference) -> String {
        let names: Vec<&str> = self
            .value_columns
            .iter()
            .filter(|column_index| difference.columns.contains(column_index))
            .map(|column_index| self.columns[*column_index].name.as_str())
            .collect();
        names.join(",")
    }

    /// Appends the cells of the output row of `difference` to `output`.
    fn write_row(&self, difference: &Difference, output: &mut RowBuffer) {
        let sides = self.decode_rows(difference);
        let key_values = sides.iter().flatten().next();
        for column_index in 0..self.key_column_count {
            output.push(key_values.map(|values| self.mask_value(values, column_index)));
        }
        output.push(Some(Datum::Text(difference.kind_name())));

        let row = difference.any_row();
        let mut raw_text = None;
        if row.is_unreadable() {
            // Its value section holds the parse error, and then the text of the record.
            let mut values = decode_section(row.value_section()).map(|(_, datum)| datum);
            output.push(values.next());
            raw_text = if self.has_sensitive { Some(Datum::Text(REDACTED)) } else { values.next() };
        } else {
            let changed_names = self.join_changed_names(difference);
            output.push((!changed_names.is_empty()).then_some(Datum::Text(&changed_names)));
        }

        for &column_index in &self.value_columns {
            for values in &sides {
                output.push(values.as_ref().map(|values| self.mask_value(values, column_index)));
            }
        }
        if self.has_unreadable {
            output.push(raw_text);
        }
    }
}

/// Returns the cause of the difference between `left` and `right`, if an option or a contract could
/// make them equal.
fn describe_cause(left: Datum<'_>, right: Datum<'_>) -> Option<&'static str> {
    match (left, right) {
        (Datum::Text(left), Datum::Text(right)) => describe_text_cause(left, right),
        (Datum::Null, _) | (_, Datum::Null) => None,
        (Datum::Text(_), _) | (_, Datum::Text(_)) => Some(
            "type, because one is text; a contract's `type`, `format` or `read` may convert it",
        ),
        _ => None,
    }
}

fn describe_text_cause(left: &str, right: &str) -> Option<&'static str> {
    if left.trim() == right.trim() {
        return Some("spaces around them, which `trim` would ignore");
    }
    if left.to_lowercase() == right.to_lowercase() {
        return Some("letter case, which `ignore_case` would ignore");
    }
    if is_same_column_name(left, right) {
        return Some("spaces, letter case or Unicode normalisation");
    }

    let is_same_number = Digits::parse(left)?.compare(&Digits::parse(right)?).is_eq();
    is_same_number.then_some(
        "notation, because they are text; a contract's `type` would compare them as numbers",
    )
}

/// The cells of one output row, as ranges of a shared text.
#[derive(Default)]
struct RowBuffer {
    text: String,
    cells: Vec<(Tag, Range<usize>)>,
}

impl RowBuffer {
    fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
    }

    /// `None` is a missing value.
    fn push(&mut self, datum: Option<Datum<'_>>) {
        let start = self.text.len();
        let tag = datum.map_or(Tag::Missing, |datum| datum.write_text(&mut self.text));
        self.cells.push((tag, start..self.text.len()));
    }

    fn to_values(&self) -> Vec<Value<'_>> {
        self.cells.iter().map(|(tag, range)| Value::new(*tag, &self.text[range.clone()])).collect()
    }
}

/// Differences as the rows of an output.
pub struct DifferenceRows<'a> {
    pub layout: &'a OutputLayout,
    pub differences: &'a [Difference],
}

impl Rows for DifferenceRows<'_> {
    fn row_count(&self) -> usize {
        self.differences.len()
    }

    fn escaping(&self) -> Escaping {
        Escaping::Formulas
    }

    fn header(&self) -> Header {
        let layout = self.layout;
        let mut added_names = vec!["difference".to_owned(), "columns".to_owned()];
        for &column_index in &layout.value_columns {
            for side_name in SIDE_NAMES {
                added_names.push(format!("{side_name}_{}", layout.columns[column_index].name));
            }
        }
        if layout.has_unreadable {
            added_names.push("_raw".to_owned());
        }

        let key_columns = &layout.columns[..layout.key_column_count];
        let is_key_name =
            |name: &str| key_columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let key_names = key_columns.iter().map(|column| column.name.clone());
        let unique_names = added_names.iter().map(|name| make_unique_name(name, is_key_name));
        Header { names: key_names.chain(unique_names).collect(), ..Header::default() }
    }

    fn visit_rows(&self, _delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        let mut buffer = RowBuffer::default();
        for difference in self.differences {
            buffer.clear();
            self.layout.write_row(difference, &mut buffer);
            visit(Row::Values(&buffer.to_values()));
        }
    }
}
