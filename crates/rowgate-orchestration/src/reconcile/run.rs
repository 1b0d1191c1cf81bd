//! Measures the sides of a validation, and compares them.

use rowgate::{
    Diff, Error, Loader, Side, recordable::Recordable, runtime::threads::run_for_both_sides,
    scan::ReadSide,
};
use rowgate_core::{Contract, batch::normalize_column_name, contract::Variables, result::Status};
use rowgate_io::{AggregateCall, AggregateFunction, AnsiDialect, Location};
use serde_json::Value;

use super::{
    LEFT, Measurement, RIGHT, Sides, Validation, ValidationContext, ValidationKind,
    ValidationResult,
    compare_aggregates::{compare_aggregates, format_aggregates},
    compare_types::{compare_types, describe_columns, format_column_types},
    database_aggregates, file_aggregates,
    pending::{PendingLeft, collect_identifying_variables},
    result::ComparisonOutcome,
};
use crate::store::{StoreLoader, StoredDefinition};

/// One run of one validation, with its variables and connections resolved.
pub struct ValidationRun<'a> {
    context: ValidationContext<'a>,
    validation: Validation,
    /// Each side's location template, with its connection name replaced by the connection's URL,
    /// and the variables with which to expand it.
    locations: [(String, Variables); 2],
    contract: Contract,
    output: Option<Location>,
}

/// The result of measuring one side.
struct MeasuredSide {
    measurement: Measurement,
    /// Reasons why the side fails regardless of the comparison, such as malformed records.
    failures: Vec<String>,
}

impl MeasuredSide {
    fn new(measurement: Measurement) -> Self {
        Self { measurement, failures: Vec::new() }
    }
}

impl<'a> ValidationRun<'a> {
    pub fn new(context: ValidationContext<'a>, stored: &StoredDefinition) -> Result<Self, Error> {
        // One scope holds the defaults of the validation, its connections and its contract.
        let scope = context.variables.open_scope();
        let variables = stored.resolve_variables(&scope)?;
        let validation = Validation::parse(&stored.node, Some(&variables))?;

        let store = Some(context.store);
        let resolve_connection =
            |location: &String| stored.origin.resolve_connection(location, store, &scope);
        let [left, right] = validation.locations.each_ref().map(resolve_connection);
        let contract = match &validation.contract {
            Some(name) => {
                let loader = Loader { variables, ..Loader::default() };
                loader.resolve_contract(name, &stored.origin, store)?
            }
            None => Contract { variables, ..Contract::default() },
        };
        let output = match &validation.out {
            Some(location) => {
                let (template, variables) = resolve_connection(location)?;
                Some(Location::expand(&template, &variables)?)
            }
            None => None,
        };
        scope.reject_misspelled_names()?;

        Ok(Self { context, validation, locations: [left?, right?], contract, output })
    }

    /// Measures `sides`, and writes the outcome to `result`. Returns the left side's measurement if
    /// it must be stored for a later `RIGHT` run.
    pub fn execute(
        &self,
        sides: Sides,
        result: &mut ValidationResult,
    ) -> Result<Option<Measurement>, Error> {
        result.row.variables = collect_identifying_variables(&self.validation, &self.locations)?;
        if self.validation.kind == ValidationKind::Rows {
            self.run_diff(result)?;
            return Ok(None);
        }
        self.check_sensitive_fields()?;

        let store = self.context.store;
        let pending_left = match sides {
            Sides::Right => {
                Some(PendingLeft::find_latest(store, &self.validation, &result.row.variables)?)
            }
            Sides::Left | Sides::Both => None,
        };
        let [left, right] = run_for_both_sides(|side_index| match (side_index, &pending_left) {
            (LEFT, Some(pending)) => Ok(Some(MeasuredSide::new(pending.measurement.clone()))),
            (RIGHT, _) if sides == Sides::Left => Ok(None),
            _ => self.measure_side(side_index).map(Some),
        });

        // One side's value is recorded even if the other side failed with an error.
        result.row.left_value = self.format_side(&left);
        result.row.right_value = self.format_side(&right);
        let left = left?;
        let right = right?;
        result.apply_outcome(self.compare_sides(left.as_ref(), right.as_ref()));
        if result.row.status != Status::Passed {
            return Ok(None);
        }

        if let Some(pending) = pending_left {
            pending.mark_consumed(store)?;
        } else if sides == Sides::Left {
            result.row.status = Status::Pending;
            return Ok(left.map(|side| side.measurement));
        }
        Ok(None)
    }

    fn resolve_side(&self, side_index: usize) -> Result<Side, Error> {
        let (template, variables) = &self.locations[side_index];
        Ok(Side {
            location: Location::expand(template, variables)?,
            filter: self.validation.filters[side_index].clone(),
            zone: self.validation.zones[side_index].clone(),
        })
    }

    fn resolve_read_side(&self) -> Result<ReadSide, Error> {
        let configured = self.validation.options.read_side;
        let (Ok(left), Ok(right)) = (self.resolve_side(LEFT), self.resolve_side(RIGHT)) else {
            // A run of one side need not define the other side's variables.
            return Ok(configured.unwrap_or(ReadSide::Both));
        };
        ReadSide::resolve(configured, [&left.location, &right.location], &self.contract)
    }

    fn measure_side(&self, side_index: usize) -> Result<MeasuredSide, Error> {
        let contract = self.resolve_read_side()?.apply_to_contract(side_index, &self.contract);
        let side = self.resolve_side(side_index)?;
        let validation = &self.validation;
        let resources = self.context.resources;
        tracing::debug!(code = validation.code, location = %side.location, "measuring a side");

        if validation.kind == ValidationKind::DataTypes {
            let columns = describe_columns(&side, &contract, resources)?;
            return Ok(MeasuredSide::new(Measurement::Types(columns)));
        }
        if let Some(database) = side.location.database() {
            let aggregates = database_aggregates::compute_aggregates(
                validation, &side, database, &contract, resources,
            )?;
            return Ok(MeasuredSide::new(Measurement::Aggregates(aggregates)));
        }
        let (aggregates, failures) =
            file_aggregates::compute_aggregates(validation, &side, &contract, resources)?;
        Ok(MeasuredSide { measurement: Measurement::Aggregates(aggregates), failures })
    }

    /// Formats `side` for `left_value` or `right_value`. It is null if the side was not measured.
    fn format_side(&self, side: &Result<Option<MeasuredSide>, Error>) -> Value {
        let Ok(Some(side)) = side else { return Value::Null };
        match &side.measurement {
            Measurement::Aggregates(aggregates) => format_aggregates(&self.validation, aggregates),
            Measurement::Types(columns) => format_column_types(columns),
        }
    }

    fn compare_sides(
        &self,
        left: Option<&MeasuredSide>,
        right: Option<&MeasuredSide>,
    ) -> ComparisonOutcome {
        let measurements = [left, right].map(|side| side.map(|side| &side.measurement));
        let mut outcome = match measurements {
            [Some(Measurement::Aggregates(left)), Some(Measurement::Aggregates(right))] => {
                compare_aggregates(&self.validation, [left, right], &self.contract)
            }
            [Some(Measurement::Types(left)), Some(Measurement::Types(right))] => {
                compare_types(left, right, &self.validation.options)
            }
            _ => ComparisonOutcome {
                success_message: "measured, and waits for RIGHT".to_owned(),
                ..ComparisonOutcome::default()
            },
        };
        for side in [left, right].into_iter().flatten() {
            outcome.failures.extend_from_slice(&side.failures);
        }
        outcome
    }

    /// Fails if a group key or a measure could return a value of a sensitive field, because results
    /// are stored and passed to actions.
    fn check_sensitive_fields(&self) -> Result<(), Error> {
        let may_return_input = |measure: &&String| {
            AggregateCall::parse(measure, &AnsiDialect).is_none_or(|call| {
                matches!(call.function, AggregateFunction::Min | AggregateFunction::Max)
            })
        };
        let Validation { measures, group_by, .. } = &self.validation;
        let expressions: Vec<_> = measures
            .iter()
            .filter(may_return_input)
            .chain(group_by)
            .map(|sql| normalize_column_name(sql))
            .collect();
        let sql = expressions.join(" ");

        for field in self.contract.fields.iter().filter(|field| field.contains_sensitive()) {
            let mut names = field.aliases.iter().chain([&field.name]);
            if names.any(|name| contains_word(&sql, &normalize_column_name(name))) {
                return Err(Error::InvalidUsage(format!(
                    "`{}` is sensitive, so it can only be counted or summed; \
                     remove it from `group_by` and from other `measures`",
                    field.name
                )));
            }
        }
        Ok(())
    }

    fn run_diff(&self, result: &mut ValidationResult) -> Result<(), Error> {
        let diff = Diff {
            memory_sink: None,
            sides: [self.resolve_side(LEFT)?, self.resolve_side(RIGHT)?],
            options: self.validation.options.clone(),
            contract: self.contract.clone(),
            out: self.output.clone(),
            resources: self.context.resources.clone(),
            progress: Default::default(),
        };
        let diff_result = diff.run()?;

        let mut messages = vec![diff_result.summary()];
        messages.extend_from_slice(&diff_result.problems);
        result.row.message = messages.join("; ");
        result.row.status = diff_result.status;
        result.row.left_value = diff_result.rows.left.into();
        result.row.right_value = diff_result.rows.right.into();
        result.diff = Some(diff_result);
        Ok(())
    }
}

/// Whether `word` occurs in `text` other than as a part of a longer identifier.
fn contains_word(text: &str, word: &str) -> bool {
    let is_identifier_part = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(word).any(|(offset, _)| {
        !text[..offset].ends_with(is_identifier_part)
            && !text[offset + word.len()..].starts_with(is_identifier_part)
    })
}
