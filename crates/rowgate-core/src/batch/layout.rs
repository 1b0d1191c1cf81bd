//! Matches a table's header to the declared fields.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::{FieldNames, normalize_column_name};
use crate::{formatting::format_list, limits, secrets::REDACTED};

/// The column names of a table, and the columns of each declared field.
#[derive(Debug)]
pub struct Layout {
    /// The names in the header. An unnamed column is `column_N`.
    pub names: Vec<String>,
    /// For each column, whether its header cell is empty. Outputs omit such a column if it has no values.
    pub is_unnamed: Vec<bool>,
    /// For each field, the indexes of the columns that match its name or one of its aliases.
    pub field_columns: Vec<Vec<usize>>,
    /// The indexes of the columns that match no declared field.
    pub unknown_columns: Vec<usize>,
}

impl Layout {
    /// Matches `header` to `fields`, first by exact name and then case-insensitively.
    ///
    /// Fails if `header` has too many columns or a duplicate name.
    pub fn new(header: &[String], fields: &FieldNames) -> Result<Self, String> {
        if header.len() > limits::MAX_COLUMNS {
            return Err(format!(
                "the table has more than {} columns (found {}); check the delimiter, or select fewer columns",
                limits::MAX_COLUMNS,
                header.len()
            ));
        }
        let mut header_names = HashSet::new();
        for name in header.iter().filter(|name| !name.is_empty()) {
            if !header_names.insert(name.as_str()) {
                return Err(format!(
                    "the column name `{name}` occurs twice in the header; rename one of the columns"
                ));
            }
        }

        // A field name that has an exact match is not also matched case-insensitively.
        let field_by_normalized_name: HashMap<_, _> = fields
            .iter_names()
            .filter(|(name, _)| !header_names.contains(name))
            .map(|(name, field_index)| (normalize_column_name(name), field_index))
            .collect();
        let mut field_columns = vec![Vec::new(); fields.field_count()];
        let mut unknown_columns = Vec::new();
        let mut inexact_matches = HashMap::new();
        for (column, name) in header.iter().enumerate() {
            if let Some((_, field_index)) = fields.find_field(name) {
                field_columns[field_index].push(column);
                continue;
            }

            let normalized_name = normalize_column_name(name);
            let Some(&field_index) = field_by_normalized_name.get(&normalized_name) else {
                unknown_columns.push(column);
                continue;
            };
            if let Some(previous_name) = inexact_matches.insert(normalized_name, name) {
                return Err(format!(
                    "a column occurs twice in the header: `{previous_name}` and `{name}` both match the field `{}`; rename one of the columns",
                    fields.field_name(field_index)
                ));
            }
            field_columns[field_index].push(column);
        }

        let mut names = header.to_vec();
        for (column, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = make_unique_name(&format!("column_{}", column + 1), |candidate| {
                header_names.contains(candidate) || fields.find_field(candidate).is_some()
            });
        }
        let is_unnamed = header.iter().map(String::is_empty).collect();
        Ok(Self { names, is_unnamed, field_columns, unknown_columns })
    }

    /// Returns the layout without the `removed` columns, which must match no field.
    pub(crate) fn without_columns(&self, removed: &Range<usize>) -> Self {
        let reindex = |columns: &Vec<usize>| {
            let remaining = columns.iter().filter(|column| !removed.contains(column));
            remaining
                .map(|&column| if column < removed.start { column } else { column - removed.len() })
                .collect()
        };
        Self {
            names: [&self.names[..removed.start], &self.names[removed.end..]].concat(),
            is_unnamed: [&self.is_unnamed[..removed.start], &self.is_unnamed[removed.end..]]
                .concat(),
            field_columns: self.field_columns.iter().map(reindex).collect(),
            unknown_columns: reindex(&self.unknown_columns),
        }
    }

    /// Returns whether the header may be a data row with sensitive values, because it matches none of `fields`.
    pub(crate) fn may_expose_sensitive_values(&self, fields: &FieldNames) -> bool {
        fields.has_sensitive_field && self.field_columns.iter().all(Vec::is_empty)
    }

    /// Returns an error message if the table has no column for one of the required `fields`.
    pub fn describe_missing_columns(&self, fields: &FieldNames) -> Option<String> {
        if fields.allows_missing_columns {
            return None;
        }
        let missing_names: Vec<&str> = (0..self.field_columns.len())
            .filter(|&index| self.field_columns[index].is_empty() && fields.is_required(index))
            .map(|index| fields.field_name(index))
            .collect();
        if missing_names.is_empty() {
            return None;
        }

        let must_redact = self.may_expose_sensitive_values(fields);
        let header_names = self
            .names
            .iter()
            .zip(&self.is_unnamed)
            .filter(|(_, is_unnamed)| !**is_unnamed)
            .map(|(name, _)| if must_redact { REDACTED } else { name });
        let plural = if missing_names.len() == 1 { "" } else { "s" };
        Some(format!(
            "is missing the column{plural} {} (found: {}); if a declared field may be absent, set `optional: true` on it",
            format_list(missing_names),
            format_list(header_names)
        ))
    }
}

/// Prefixes `name` with underscores until `is_taken` returns false.
pub fn make_unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = name.to_owned();
    while is_taken(&name) {
        name.insert(0, '_');
    }
    name
}
