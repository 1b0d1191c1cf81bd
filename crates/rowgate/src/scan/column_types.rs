//! Infers the types of columns that SQL reads and the contract does not declare.

use std::sync::Mutex;

use indexmap::IndexMap;
use rowgate_core::{
    Contract,
    batch::{Batch, Body},
    contract::FieldSpec,
    find_closest_match, lock_mutex,
    types::LogicalType,
};
use rowgate_io::{Endpoint, Location, Projection};

use super::{
    BatchColumn, Scan, get_or_insert_field, is_same_column_name,
    lattice::{InferredType, TypeClass},
    visit_values,
};
use crate::{Error, Resources};

/// The columns whose types [`infer_column_types`] infers. Names are case-insensitive.
#[derive(Clone, Copy)]
pub enum ColumnSelection<'a> {
    /// Every column.
    All,
    /// These columns, which must exist.
    Required(&'a [String]),
    /// Those of these columns that exist.
    Matching(&'a [String]),
}

impl ColumnSelection<'_> {
    fn contains(self, column: &str) -> bool {
        match self {
            Self::All => true,
            Self::Required(names) | Self::Matching(names) => {
                names.iter().any(|name| is_same_column_name(name, column))
            }
        }
    }
}

struct ObservedColumn {
    /// The sequence number of the first batch that has the column, and its index in that batch.
    first_position: (u64, usize),
    inferred_type: InferredType,
}

#[derive(Default)]
struct ObservedSchema {
    columns: IndexMap<String, ObservedColumn>,
    record_count: usize,
}

/// Scans `location`, and adds a typed field to `contract` for each column of `selection`. A field
/// that already has a type keeps it. `database_filter` is a predicate that the database evaluates.
///
/// Returns the names of the fields whose types were inferred from untyped text.
///
/// # Errors
///
/// [`Error::InvalidUsage`] if `location` can be read only once, or lacks a required column.
pub fn infer_column_types(
    location: &Location,
    database_filter: Option<&str>,
    contract: &mut Contract,
    selection: ColumnSelection<'_>,
    resources: &Resources,
) -> Result<Vec<String>, Error> {
    let mut scan_contract = contract.clone();
    scan_contract.fields.retain(|field| field.compute.is_none());
    let scan = Scan::from_location(location, database_filter, scan_contract, resources)?
        .with_projection(Projection::AllSupported);
    let is_pipe =
        |input: &Location| input.is_streaming() && !matches!(input.endpoint, Endpoint::Topic(_));
    if scan.locations.iter().any(is_pipe) {
        return Err(Error::InvalidUsage(format!(
            "{location} can be read only once, so a contract must declare the types of the columns \
             that SQL reads"
        )));
    }

    tracing::debug!("scanning the input to infer the types of the columns that SQL reads");
    let schema = observe_schema(&scan, selection)?;
    let names: Vec<&String> = match selection {
        ColumnSelection::Required(names) => names.iter().collect(),
        _ => schema.columns.keys().filter(|name| selection.contains(name)).collect(),
    };

    let mut untyped_names = Vec::new();
    for name in names {
        let field = get_or_insert_field(contract, name);
        let inferred_type = match schema.resolve_field(field) {
            Some(inferred_type) => inferred_type,
            None if schema.record_count == 0 && schema.columns.is_empty() => {
                InferredType::default()
            }
            None => return Err(schema.build_missing_column_error(location, name)),
        };

        if field.logical_type == LogicalType::Any
            && let Some(logical_type) = inferred_type.to_scalar_type()
        {
            field.logical_type = logical_type;
            if inferred_type.is_untyped {
                untyped_names.push(field.name.clone());
            }
        }
    }
    Ok(untyped_names)
}

impl ObservedSchema {
    /// Returns the joined type of the columns that match the name of `field`, or `None` if none does.
    ///
    /// Their names become aliases of `field`, because JSON member names are case-sensitive.
    fn resolve_field(&self, field: &mut FieldSpec) -> Option<InferredType> {
        let mut inferred_type: Option<InferredType> = None;
        for (name, column) in &self.columns {
            if !is_same_column_name(name, &field.name) {
                continue;
            }
            if *name != field.name && !field.aliases.contains(name) {
                field.aliases.push(name.clone());
            }
            inferred_type.get_or_insert_default().join(column.inferred_type);
        }
        inferred_type
    }

    /// The error does not list the columns, because without a header their names would be data.
    fn build_missing_column_error(&self, location: &Location, name: &str) -> Error {
        let mut message = format!("{location} has no column `{name}`");
        if let Some(suggestion) = find_closest_match(name, self.columns.keys().map(String::as_str))
        {
            message.push_str(&format!("; did you mean `{suggestion}`?"));
        }
        Error::InvalidUsage(message)
    }
}

/// Returns every column of `scan` in input order. Only those of `selection` are inspected.
fn observe_schema(scan: &Scan, selection: ColumnSelection<'_>) -> Result<ObservedSchema, Error> {
    let schema = Mutex::new(ObservedSchema::default());
    let observe_batch = |sequence, mut batch: Batch| {
        let columns = BatchColumn::list_all(&batch, scan.plan.fields.names());
        let BatchTypes { inferred_types, is_final } =
            infer_batch_types(&mut batch, &columns, &scan.plan.contract, selection);

        let mut schema = lock_mutex(&schema);
        schema.record_count += batch.len();
        for (index, (column, inferred_type)) in columns.into_iter().zip(inferred_types).enumerate()
        {
            let position = (sequence, index);
            let observed = schema
                .columns
                .entry(column.name)
                .or_insert(ObservedColumn { first_position: position, inferred_type });
            observed.first_position = observed.first_position.min(position);
            observed.inferred_type.join(inferred_type);
        }

        let should_continue = !is_final || scan.locations.len() > 1;
        Ok(should_continue.then_some(()))
    };
    scan.for_each_batch(observe_batch, || ())?;

    let mut schema = std::mem::take(&mut *lock_mutex(&schema));
    schema.columns.sort_by(|_, first, _, second| first.first_position.cmp(&second.first_position));
    Ok(schema)
}

struct BatchTypes {
    /// One for each column.
    inferred_types: Vec<InferredType>,
    /// Whether later batches of the same file or table cannot change the columns or their types.
    is_final: bool,
}

fn infer_batch_types(
    batch: &mut Batch,
    columns: &[BatchColumn],
    contract: &Contract,
    selection: ColumnSelection<'_>,
) -> BatchTypes {
    let get_field = |column: &BatchColumn| column.field_index.map(|index| &contract.fields[index]);

    let mut inferred_types = Vec::with_capacity(columns.len());
    let mut needs_values = Vec::with_capacity(columns.len());
    for column in columns {
        let arrow_type = column.get_array(batch).and_then(|array| {
            InferredType::from_data_type(array.data_type(), column.may_change_type(batch))
        });
        let is_selected = || match get_field(column) {
            Some(field) => field.logical_type == LogicalType::Any,
            None => selection.contains(&column.name),
        };
        needs_values.push(arrow_type.is_none() && is_selected());
        inferred_types.push(arrow_type.unwrap_or_default());
    }

    let is_null_text = |column: &BatchColumn, text: &str| {
        let is_listed = |null_values: &[String]| null_values.iter().any(|value| value == text);
        get_field(column).is_some_and(|field| is_listed(&field.null_values))
            || is_listed(&contract.read.null_values)
    };
    visit_values(batch, columns, &needs_values, |column_index, value| {
        let inferred_type = &mut inferred_types[column_index];
        // Further text cannot widen a column that already has a string.
        let is_skipped = value.tag.is_textual()
            && (inferred_type.contains(TypeClass::String)
                || is_null_text(&columns[column_index], value.text));
        if !is_skipped {
            inferred_type.join(InferredType::from_value(value));
        }
    });

    let has_fixed_schema = match &batch.body {
        Body::Table(table) => table.typed.as_ref().is_none_or(|typed| !typed.has_varying_types),
        Body::Objects(_) => false,
    };
    BatchTypes { inferred_types, is_final: has_fixed_schema && !needs_values.contains(&true) }
}
