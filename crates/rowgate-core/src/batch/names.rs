//! Maps column and member names to declared fields.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use crate::types::ConversionOptions;

/// Returns `name` trimmed, in NFC and in lowercase, for case-insensitive matching.
pub fn normalize_column_name(name: &str) -> String {
    if name.is_ascii() {
        return name.trim().to_ascii_lowercase();
    }
    name.trim().nfc().collect::<String>().to_lowercase()
}

/// The names and aliases of the declared fields of a record or a nested object.
///
/// A *field index* is a field's position among its siblings.
#[derive(Debug, Clone, Default)]
pub struct FieldNames {
    /// Maps each name and alias to its field index.
    field_by_name: IndexMap<Box<str>, usize, foldhash::fast::RandomState>,
    /// For each field, whether a table must have a column for it.
    required: Vec<bool>,
    /// The conversion options of each top-level field, which header detection uses to tell data from titles.
    pub(crate) conversions: Vec<ConversionOptions>,
    /// Whether a table can omit the column of a field that header detection requires.
    pub allows_missing_columns: bool,
    /// Whether any field is sensitive.
    pub(crate) has_sensitive_field: bool,
    /// Whether records must be objects and be split into members, even if no field is declared.
    pub needs_members: bool,
    /// Whether to index the tokens of each record, for a JSON Schema on records with no declared fields.
    pub(crate) needs_token_index: bool,
}

impl FieldNames {
    /// Adds a field with these `names`. Fails with the first name that another field already has.
    pub(crate) fn add_field<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a String>,
        is_required: bool,
    ) -> Result<(), &'a str> {
        let field_index = self.required.len();
        self.required.push(is_required);
        for name in names {
            let previous_index = self.field_by_name.insert(name.as_str().into(), field_index);
            if previous_index.is_some_and(|index| index != field_index) {
                return Err(name);
            }
        }
        Ok(())
    }

    pub(crate) fn with_sensitive(self, has_sensitive_field: bool) -> Self {
        Self { has_sensitive_field, ..self }
    }

    /// Returns a copy in which a table needs no column for the fields at `field_indexes`.
    pub(crate) fn with_optional_fields(&self, field_indexes: impl Iterator<Item = usize>) -> Self {
        let mut names = self.clone();
        for field_index in field_indexes {
            names.required[field_index] = false;
        }
        names
    }

    /// Returns the number of fields.
    pub fn field_count(&self) -> usize {
        self.required.len()
    }

    /// Returns the number of names, including aliases.
    pub fn name_count(&self) -> usize {
        self.field_by_name.len()
    }

    /// Returns the index of `name` among all names, and its field index. The match is exact.
    #[inline]
    pub fn find_field(&self, name: &str) -> Option<(usize, usize)> {
        let (name_index, _, field_index) = self.field_by_name.get_full(name)?;
        Some((name_index, *field_index))
    }

    /// Iterates over each name and alias with its field index.
    pub fn iter_names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.field_by_name.iter().map(|(name, field_index)| (&**name, *field_index))
    }

    /// Returns the primary name of the field at `field_index`.
    pub fn field_name(&self, field_index: usize) -> &str {
        self.iter_names().find(|(_, index)| *index == field_index).map_or("", |(name, _)| name)
    }

    pub(crate) fn is_required(&self, field_index: usize) -> bool {
        self.required[field_index]
    }

    /// Returns a function from a column name to its field index. An exact match takes precedence
    /// over a case-insensitive one.
    fn build_field_finder(&self) -> impl Fn(&String) -> Option<usize> + '_ {
        let field_by_normalized_name: HashMap<_, _> =
            self.iter_names().map(|(name, index)| (normalize_column_name(name), index)).collect();
        move |name| match self.find_field(name) {
            Some((_, field_index)) => Some(field_index),
            None => field_by_normalized_name.get(&normalize_column_name(name)).copied(),
        }
    }

    /// Returns a function that scores a row as a candidate header.
    ///
    /// The score is the number of fields that the row names, and whether it names every required field.
    pub fn build_header_scorer(&self) -> impl Fn(&[String]) -> (usize, bool) + '_ {
        let find_field = self.build_field_finder();
        move |row| {
            let matched_fields: HashSet<usize> = row.iter().filter_map(&find_field).collect();
            let has_required_fields = (0..self.field_count())
                .all(|index| matched_fields.contains(&index) || !self.is_required(index));
            (matched_fields.len(), has_required_fields)
        }
    }

    /// Returns the conversion options for each column of `header`, or `None` where it matches no field.
    pub fn find_conversions(&self, header: &[String]) -> Vec<Option<&ConversionOptions>> {
        let find_field = self.build_field_finder();
        header.iter().map(|name| self.conversions.get(find_field(name)?)).collect()
    }
}
