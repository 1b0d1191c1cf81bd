//! One side of a comparison, and the contract with which it is scanned.

use rowgate_core::{
    Contract,
    batch::normalize_column_name,
    contract::{FieldSpec, Node},
    expression::bind_variables,
    types::{LogicalType, Zone},
};
use rowgate_io::Location;

use crate::Error;

/// One of two data sets that are compared.
#[derive(Debug, Clone)]
pub struct Side {
    /// The file, table or query to read.
    pub location: Location,
    /// A SQL predicate that selects the rows, in which `${NAME}` is bound as a value. A database
    /// evaluates it in its own dialect. By default all rows are selected.
    pub filter: Option<String>,
    /// The time zone of timestamps that have no offset. The default is the contract's zone, or UTC.
    pub zone: Option<Zone>,
}

impl Side {
    /// Creates a side that has all rows of `location`.
    pub fn new(location: Location) -> Self {
        Self { location, filter: None, zone: None }
    }

    /// Returns the conjunction of the filters that are set.
    pub fn combine_filters(
        shared_filter: Option<&str>,
        side_filter: Option<&str>,
    ) -> Option<String> {
        match (shared_filter, side_filter) {
            // Each line break ends any trailing SQL comment.
            (Some(first), Some(second)) => Some(format!("({first}\n) and ({second}\n)")),
            _ => shared_filter.or(side_filter).map(str::to_owned),
        }
    }

    /// Returns the filter with its variables bound, if the location is a database.
    pub(super) fn bind_database_filter(
        &self,
        contract: &Contract,
    ) -> Result<Option<String>, Error> {
        let Some((filter, database)) = self.filter.as_ref().zip(self.location.database()) else {
            return Ok(None);
        };
        Ok(Some(bind_variables(filter, &contract.variables, database.has_backslash_escapes())?))
    }

    /// Returns the filter as a `where` clause if the location is a database, or an empty string.
    pub fn build_where_clause(&self, contract: &Contract) -> Result<String, Error> {
        let filter = self.bind_database_filter(contract)?;
        Ok(filter.map(|filter| format!("where ({filter}\n)")).unwrap_or_default())
    }

    /// Returns the parts of `contract` that determine how values are parsed. It has no rules, and
    /// nothing that changes a value.
    pub fn build_scan_contract(&self, contract: &Contract) -> Contract {
        let mut scan_contract = Contract {
            fields: contract.fields.iter().map(build_scan_field).collect(),
            zone: self.zone.clone().unwrap_or_else(|| contract.zone.clone()),
            read: contract.read.clone(),
            variables: contract.variables.clone(),
            ..Contract::default()
        };

        // Without a contract, whitespace around a cell is part of its value.
        if contract.fields.is_empty() && contract.files.is_empty() {
            scan_contract.read.trim = false;
        }
        scan_contract
    }
}

fn build_scan_field(field: &FieldSpec) -> FieldSpec {
    FieldSpec {
        aliases: field.aliases.clone(),
        null_values: field.null_values.clone(),
        datetime_formats: field.datetime_formats.clone(),
        sensitive: field.sensitive,
        children: field.children.iter().map(build_scan_field).collect(),
        optional: field.optional || field.default.is_some() || field.compute.is_some(),
        ..FieldSpec::new(&field.name, field.logical_type, field.span.clone())
    }
}

/// Returns whether two names are equal, ignoring letter case, outer whitespace and Unicode form.
pub(crate) fn is_same_column_name(first: &str, second: &str) -> bool {
    normalize_column_name(first) == normalize_column_name(second)
}

/// Returns the field of `contract` that has `name` as its name or alias, preferring an exact match
/// to a case-insensitive one. If there is none, it adds an optional field with no type.
pub fn get_or_insert_field<'c>(contract: &'c mut Contract, name: &str) -> &'c mut FieldSpec {
    let find_field = |is_match: fn(&str, &str) -> bool| {
        contract.fields.iter().position(|field| {
            is_match(&field.name, name) || field.aliases.iter().any(|alias| is_match(alias, name))
        })
    };
    if let Some(index) = find_field(str::eq).or_else(|| find_field(is_same_column_name)) {
        return &mut contract.fields[index];
    }

    let span = Node::from_text("column", name).span;
    let field = FieldSpec { optional: true, ..FieldSpec::new(name, LogicalType::Any, span) };
    contract.fields.push_mut(field)
}
