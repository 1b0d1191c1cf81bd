//! Pairs the columns of the two sides by name, and assigns an index and a codec to each pair.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use rowgate_core::{
    ContractError,
    batch::{Batch, Body, normalize_column_name},
    formatting::format_list,
    limits, lock_mutex,
    types::LogicalType,
};
use rowgate_io::TypeFamily;

use super::{Diff, SIDE_NAMES};
use crate::{
    Error,
    compare::{Codec, ColumnProfile, ComparisonType, NestedCodec},
    scan::{BatchColumn, Scan, is_same_column_name, visit_values},
};

/// The column pairs by normalized name, with the key columns first. A column's index in the map is
/// its index in an encoded row.
type ColumnPairs = IndexMap<String, ColumnPair>;

/// A column of one side that takes part in the comparison.
pub struct ComparedColumn {
    /// The index of its pair.
    pub index: usize,
    pub codec: Arc<Codec>,
}

pub struct ColumnMatcher<'d> {
    diff: &'d Diff,
    scans: &'d [Scan; 2],
    /// For each side, the profile of a column that is absent from the sampled records.
    default_profiles: [ColumnProfile; 2],
    pairs: Mutex<ColumnPairs>,
}

/// A left column and its right column. Arrays are indexed by side.
#[derive(Clone, Default)]
pub struct ColumnPair {
    pub name: String,
    pub is_compared: bool,
    pub is_sensitive: bool,
    /// Whether it first appeared after the sampled records.
    pub is_discovered_late: bool,
    is_present: [bool; 2],
    is_ignored: bool,
    profiles: [Option<ColumnProfile>; 2],
    codecs: Option<[Arc<Codec>; 2]>,
}

impl<'d> ColumnMatcher<'d> {
    /// Pairs and profiles the columns that occur in the first records of each side.
    pub fn from_samples(diff: &'d Diff, scans: &'d [Scan; 2]) -> Result<Self, Error> {
        let mut matcher =
            Self { diff, scans, default_profiles: Default::default(), pairs: Mutex::default() };
        let mut pairs = ColumnPairs::new();
        matcher.insert_key_columns(&mut pairs)?;

        let mut has_header = [false; 2];
        for (side_index, scan) in scans.iter().enumerate() {
            for batch in scan.peek_batches()? {
                has_header[side_index] = matcher.profile_batch(&mut pairs, side_index, batch)?;
            }
            matcher.merge_database_types(&mut pairs, side_index)?;
        }

        // A header lists every column of its side, so a column that it lacks cannot appear later.
        for side_index in (0..2).filter(|side_index| has_header[*side_index]) {
            matcher.require_key_columns(&pairs, side_index)?;
            for pair in pairs.values_mut() {
                pair.is_compared &= pair.is_present[side_index];
            }
        }
        for pair in pairs.values_mut() {
            pair.is_discovered_late = false;
        }

        matcher.pairs = Mutex::new(pairs);
        Ok(matcher)
    }

    fn insert_key_columns(&self, pairs: &mut ColumnPairs) -> Result<(), Error> {
        for (key_index, name) in self.diff.options.key.iter().enumerate() {
            let (pair_index, pair) = self.get_or_insert_pair(pairs, 0, name)?;
            if pair_index != key_index {
                return Err(Error::InvalidUsage(format!(
                    "the key column `{name}` is specified twice; list it once in --key"
                )));
            }
            if pair.is_ignored {
                return Err(Error::InvalidUsage(format!(
                    "the key column `{name}` is ignored; remove it from --key or from --ignore"
                )));
            }
        }
        Ok(())
    }

    /// Merges the column profiles of `batch` into `pairs`. Returns whether `batch` has a header.
    fn profile_batch(
        &mut self,
        pairs: &mut ColumnPairs,
        side_index: usize,
        mut batch: Batch,
    ) -> Result<bool, Error> {
        let columns = BatchColumn::list_all(&batch, self.scans[side_index].plan.fields.names());
        let default_profile = get_default_profile(&batch);
        self.default_profiles[side_index] = default_profile;

        let mut profiles: Vec<ColumnProfile> = columns
            .iter()
            .map(|column| get_column_profile(column, &batch, default_profile))
            .collect();
        // A typed column without an Arrow array is profiled from the tags of its values.
        let needs_values: Vec<bool> = columns
            .iter()
            .map(|column| !default_profile.is_untyped && column.get_array(&batch).is_none())
            .collect();
        visit_values(&mut batch, &columns, &needs_values, |column_index, value| {
            let profile = &mut profiles[column_index];
            profile.kind = profile.kind.max(ComparisonType::from_value(value));
            profile.is_untyped |= value.tag.is_untyped();
        });

        for (column, profile) in columns.iter().zip(profiles) {
            let (_, pair) = self.get_or_insert_pair(pairs, side_index, &column.name)?;
            pair.merge_profile(side_index, profile);
        }
        Ok(matches!(batch.body, Body::Table(_)) && !columns.is_empty())
    }

    /// If the side at `side_index` is a database, merges its declared column types into `pairs`.
    fn merge_database_types(
        &self,
        pairs: &mut ColumnPairs,
        side_index: usize,
    ) -> Result<(), Error> {
        let location = &self.diff.sides[side_index].location;
        let Some(columns) = location.describe_columns()? else { return Ok(()) };

        for column in columns {
            // A column that matches a field's alias is paired under the field's name, and skipped.
            let name = normalize_column_name(self.map_to_left_name(side_index, &column.name));
            if let Some(pair) = pairs.get_mut(&name) {
                let kind = ComparisonType::from_family(column.family);
                pair.merge_profile(side_index, ColumnProfile { kind, ..ColumnProfile::default() });
            }
        }
        Ok(())
    }

    /// Returns the left side's name for the column `name` of the side at `side_index`.
    fn map_to_left_name<'n>(&'n self, side_index: usize, name: &'n str) -> &'n str {
        if side_index == 0 {
            return name;
        }
        let mapping =
            self.diff.options.map.iter().find(|(_, right)| is_same_column_name(right, name));
        mapping.map_or(name, |(left, _)| left)
    }

    /// Returns the index and the pair of the column `name` of the side at `side_index`.
    fn get_or_insert_pair<'p>(
        &self,
        pairs: &'p mut ColumnPairs,
        side_index: usize,
        name: &str,
    ) -> Result<(usize, &'p mut ColumnPair), Error> {
        if pairs.len() > limits::MAX_COLUMNS {
            return Err(Error::LimitExceeded(format!(
                "the records have more than {} fields in total; nest the fields whose names vary \
                 in one object",
                limits::MAX_COLUMNS
            )));
        }

        let left_name = self.map_to_left_name(side_index, name);
        let entry = pairs.entry(normalize_column_name(left_name));
        let pair_index = entry.index();
        Ok((pair_index, entry.or_insert_with(|| self.create_pair(left_name))))
    }

    fn create_pair(&self, left_name: &str) -> ColumnPair {
        let mut names = vec![left_name];
        for (left, right) in &self.diff.options.map {
            if is_same_column_name(left, left_name) {
                names.push(right);
            }
        }
        let is_pair_name =
            |candidate: &String| names.iter().any(|name| is_same_column_name(name, candidate));

        let is_ignored = self.diff.options.ignore.iter().any(is_pair_name);
        let is_sensitive = self.diff.contract.fields.iter().any(|field| {
            field.contains_sensitive()
                && (is_pair_name(&field.name) || field.aliases.iter().any(is_pair_name))
        });
        ColumnPair {
            name: left_name.to_owned(),
            is_compared: !is_ignored,
            is_sensitive,
            is_ignored,
            is_discovered_late: true,
            ..ColumnPair::default()
        }
    }

    /// Returns the index and the codec of each of a batch's `columns`, or `None` if it is not
    /// compared.
    pub fn resolve_columns(
        &self,
        side_index: usize,
        columns: &[BatchColumn],
    ) -> Result<Vec<Option<ComparedColumn>>, Error> {
        let mut pairs = lock_mutex(&self.pairs);
        let mut resolved = Vec::with_capacity(columns.len());
        for column in columns {
            let (index, pair) = self.get_or_insert_pair(&mut pairs, side_index, &column.name)?;
            pair.is_present[side_index] = true;
            if pair.codecs.is_none() {
                let codecs = [0, 1].map(|side_index| Arc::new(self.build_codec(pair, side_index)));
                pair.codecs = Some(codecs);
            }

            resolved.push(match &pair.codecs {
                Some(codecs) if pair.is_compared => {
                    Some(ComparedColumn { index, codec: codecs[side_index].clone() })
                }
                _ => None,
            });
        }
        Ok(resolved)
    }

    fn build_codec(&self, pair: &ColumnPair, side_index: usize) -> Codec {
        let [profile, other_profile] = [side_index, 1 - side_index]
            .map(|index| pair.profiles[index].unwrap_or(self.default_profiles[index]));
        let plan = &self.scans[side_index].plan;
        let contract = &plan.contract;

        let field_index = contract.fields.iter().position(|field| {
            is_same_column_name(self.map_to_left_name(side_index, &field.name), &pair.name)
        });
        let Some(field_index) = field_index else {
            return Codec::new(profile, other_profile, contract, None);
        };
        let field = &contract.fields[field_index];
        let field_id = plan.fields.top_level()[field_index];

        // A field that was added only for the key or a filter has no type and no null values.
        let mut conversion = plan.fields[field_id].conversion.clone();
        conversion.logical_type = LogicalType::Any;
        let mut null_values = Vec::new();
        let mut declared_fields = self.diff.contract.fields.iter();
        if let Some(declared) =
            declared_fields.find(|declared| is_same_column_name(&declared.name, &pair.name))
        {
            conversion.logical_type = declared.logical_type;
            null_values = [&contract.read.null_values[..], &field.null_values].concat();
        }

        Codec::new(profile, other_profile, contract, Some((&conversion, &null_values)))
            .with_nested_codec(NestedCodec::new(plan, field_id, field))
    }

    fn require_key_columns(&self, pairs: &ColumnPairs, side_index: usize) -> Result<(), Error> {
        let mut key_pairs = pairs.values().take(self.diff.options.key.len());
        let Some(missing_key) = key_pairs.find(|pair| !pair.is_present[side_index]) else {
            return Ok(());
        };

        let error = ContractError::new(format!(
            "{} has no column `{}` for the key",
            self.scans[side_index].name, missing_key.name
        ));
        if has_no_common_column(pairs) {
            return Err(error.into());
        }
        let present_names: Vec<&str> = pairs
            .values()
            .filter(|pair| pair.is_present[side_index])
            .map(|pair| pair.name.as_str())
            .collect();
        Err(error.with_suggestion(&missing_key.name, present_names).into())
    }

    /// Returns every pair, and appends the mismatches between the sides' columns to `problems`.
    /// `has_rows` is indexed by side.
    pub fn finish(
        self,
        has_rows: [bool; 2],
        problems: &mut Vec<String>,
    ) -> Result<Vec<ColumnPair>, Error> {
        let pairs = std::mem::take(&mut *lock_mutex(&self.pairs));
        let has_columns = [0, 1].map(|index| pairs.values().any(|pair| pair.is_present[index]));

        for side_index in 0..2 {
            if has_rows[side_index] || has_columns[side_index] {
                self.require_key_columns(&pairs, side_index)?;
                problems.extend(describe_missing_columns(&pairs, side_index));
            }
        }

        let has_compared_column =
            pairs.values().any(|pair| pair.is_compared && pair.is_present == [true; 2]);
        if has_columns == [true; 2] && has_no_common_column(&pairs) {
            problems.push(
                "the sides have no column in common; check that both have a header, or \
             map the columns"
                    .to_owned(),
            );
        } else if has_rows == [true; 2] && !has_compared_column {
            problems.push("no column is left to compare; ignore fewer columns".to_owned());
        }
        Ok(pairs.into_values().collect())
    }
}

impl ColumnPair {
    /// Returns whether neither side nor the contract declares a type for the column.
    pub fn is_untyped(&self) -> bool {
        self.codecs.as_ref().is_some_and(|codecs| codecs[0].kind == ComparisonType::Unknown)
    }

    fn merge_profile(&mut self, side_index: usize, observed: ColumnProfile) {
        let profile = self.profiles[side_index].get_or_insert(observed);
        profile.kind = profile.kind.max(observed.kind);
        profile.is_untyped |= observed.is_untyped;
        self.is_present[side_index] = true;
    }
}

/// If this holds, a header may be a data row, so no message may list its names.
fn has_no_common_column(pairs: &ColumnPairs) -> bool {
    pairs.values().all(|pair| pair.is_present != [true; 2])
}

/// Returns a problem that names the columns which only the side opposite `side_index` has.
fn describe_missing_columns(pairs: &ColumnPairs, side_index: usize) -> Option<String> {
    let other_index = 1 - side_index;
    let mut names: Vec<&str> = pairs
        .values()
        .filter(|pair| pair.is_present[other_index] && !pair.is_present[side_index])
        .filter(|pair| !pair.is_ignored)
        .map(|pair| pair.name.as_str())
        .collect();
    if names.is_empty() || has_no_common_column(pairs) {
        return None;
    }

    names.sort_unstable();
    Some(format!(
        "only the {} side has {}; map or ignore {}",
        SIDE_NAMES[other_index],
        format_list(names.iter().copied()),
        if names.len() == 1 { "it" } else { "them" }
    ))
}

fn get_default_profile(batch: &Batch) -> ColumnProfile {
    let (is_json, is_untyped) = match &batch.body {
        Body::Objects(_) => (!batch.is_xml, batch.is_xml),
        Body::Table(table) => (false, table.typed.is_none()),
    };
    ColumnProfile { kind: ComparisonType::Unknown, is_json, is_untyped }
}

fn get_column_profile(
    column: &BatchColumn,
    batch: &Batch,
    default_profile: ColumnProfile,
) -> ColumnProfile {
    let mut profile = default_profile;
    if let Some(array) = column.get_array(batch) {
        profile.kind = ComparisonType::from_family(TypeFamily::from_data_type(array.data_type()));
    } else if column.get_json_array(batch).is_some() {
        profile.kind = ComparisonType::Json;
        profile.is_json = true;
    } else if column.is_uuid(batch) {
        profile.kind = ComparisonType::Uuid;
    }
    profile
}
