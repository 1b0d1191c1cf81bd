//! Pending `LEFT` results, which a later `RIGHT` run compares with and consumes.

use std::collections::BTreeMap;

use rowgate::Error;
use rowgate_core::{contract::Variables, is_credential_offset, redact_credentials};
use rowgate_io::JsonRow;

use super::{Measurement, Validation};
use crate::store::{Store, format_timestamp};

/// The values of the variables that select a validation's data, by name.
type IdentifyingVariables = BTreeMap<String, String>;

/// A stored measurement of the left side that no `RIGHT` run has consumed.
pub struct PendingLeft {
    /// The id of its row in `etl_validation_results`.
    id: String,
    pub measurement: Measurement,
}

/// Collects the variables that select the data of `validation`, without credentials. In
/// `locations`, connection names have been replaced by their URLs.
///
/// A variable in a connection's URL may be undefined, because a run of one side need not be able to
/// connect to the other.
pub fn collect_identifying_variables(
    validation: &Validation,
    locations: &[(String, Variables); 2],
) -> Result<IdentifyingVariables, Error> {
    let mut values = IdentifyingVariables::new();
    for (side_index, (location, variables)) in locations.iter().enumerate() {
        let mut insert_value = |name: &str| {
            let value = variables.get(name)?;
            values.insert(name.to_owned(), redact_credentials(&value));
            Ok::<_, Error>(())
        };

        let selector_offset = location.find('#').unwrap_or(location.len());
        let starts_with_connection = location.contains("://")
            || location.starts_with("${")
            || !validation.locations[side_index].contains("${");
        for (offset, name) in Variables::find_references(location) {
            if is_credential_offset(location, offset) {
                continue;
            }
            let result = insert_value(name);
            let is_in_connection = starts_with_connection && offset < selector_offset;
            if !is_in_connection {
                result?;
            }
        }

        let filter = &validation.filters[side_index];
        for sql in filter.iter().chain(&validation.measures).chain(&validation.group_by) {
            for (_, name) in Variables::find_references(sql) {
                insert_value(name)?;
            }
        }
    }
    Ok(values)
}

impl PendingLeft {
    /// Finds the latest `LEFT` result of `validation` that matches `variables`.
    ///
    /// Fails if there is none, or if that one is consumed, has no measurement, or was measured
    /// under another definition.
    pub fn find_latest(
        store: &Store,
        validation: &Validation,
        variables: &IdentifyingVariables,
    ) -> Result<Self, Error> {
        let code = &validation.code;
        let build_error = |reason: String| {
            Error::InvalidData(format!(
                "{reason}; run `rowgate reconcile {code} LEFT` before the load"
            ))
        };

        let candidates = store.query_rows(
            "select id, variables from etl_validation_results
            where code = $1 and side = 'left' order by id desc",
            &[Some(code)],
        )?;
        let Some(latest) = candidates.iter().find(|row| has_matching_variables(row, variables))
        else {
            return Err(build_error(
                "there is no LEFT result with the same variables to compare with".to_owned(),
            ));
        };

        let id = latest["id"].to_string();
        let row = store
            .query_rows("select * from etl_validation_results where id = $1", &[Some(&id)])?
            .pop()
            .unwrap_or_default();
        let get_text = |column: &str| row.get(column).and_then(|value| value.as_str());
        if let Some(consumed_at) = get_text("used_at") {
            return Err(build_error(format!("LEFT result {id} was consumed at {consumed_at}")));
        }
        let Some(measurement) =
            get_text("measured").and_then(|json| serde_json::from_str(json).ok())
        else {
            return Err(build_error(format!("LEFT result {id} has no measurement")));
        };
        if get_text("definition") != Some(&validation.format_left_definition()) {
            return Err(build_error(format!("the validation has changed since LEFT result {id}")));
        }
        Ok(Self { id, measurement })
    }

    /// Marks the result as consumed. Among concurrent runs, this succeeds for only one.
    pub fn mark_consumed(&self, store: &Store) -> Result<(), Error> {
        let now = format_timestamp(jiff::Timestamp::now());
        let updated_rows = store.query_rows(
            "update etl_validation_results set used_at = $1, measured = null
            where id = $2 and used_at is null returning id",
            &[Some(&now), Some(&self.id)],
        )?;
        if updated_rows.is_empty() {
            return Err(Error::InvalidData(format!(
                "LEFT result {} was consumed by a concurrent run; run LEFT again",
                self.id
            )));
        }
        Ok(())
    }
}

/// Whether each variable that both the result `row` and `variables` define has equal values.
fn has_matching_variables(row: &JsonRow, variables: &IdentifyingVariables) -> bool {
    let stored: IdentifyingVariables =
        serde_json::from_str(row["variables"].as_str().unwrap_or("{}")).unwrap_or_default();
    stored.iter().all(|(name, value)| variables.get(name).is_none_or(|current| current == value))
}
