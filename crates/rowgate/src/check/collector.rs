//! Collects the outputs of a check in memory, as Arrow tables.

use std::sync::{Arc, Mutex};

use arrow::{array::BooleanArray, datatypes::Schema};
use rowgate_core::{
    Checked,
    batch::Body,
    lock_mutex,
    output::{Rejects, Violations},
    records::{CleanRows, Header, Rows},
    result::DatasetViolation,
};

use super::{OrderedStep, Watcher};
use crate::{
    Error,
    memory_sink::{ArrowTable, MemorySink, OutputBatch},
};

/// The outputs of a check as Arrow tables, each in input order.
#[derive(Debug, Clone)]
pub struct CheckTables {
    /// The valid records after conversion. They are collected even if the run fails.
    pub clean: ArrowTable,
    /// The invalid records as they were read, with an `error_reason` column.
    pub rejects: ArrowTable,
    /// One row for each failure of any severity.
    pub violations: ArrowTable,
    /// One boolean column, `valid`, with a row for each input record.
    pub valid: ArrowTable,
}

impl CheckTables {
    /// Returns the tables in the order of the fields.
    pub fn into_array(self) -> [ArrowTable; 4] {
        [self.clean, self.rejects, self.violations, self.valid]
    }
}

/// A [`Watcher`] that collects [`CheckTables`].
///
/// [`Check::run_to_arrow`](super::Check::run_to_arrow) is the usual way to use it.
#[derive(Debug, Default)]
pub struct ArrowCollector {
    clean: MemorySink,
    rejects: MemorySink,
    violations: MemorySink,
    valid: MemorySink,
    /// The fields of an Arrow source. Their metadata holds data frame types that Arrow lacks.
    source_schema: Mutex<Option<Schema>>,
}

impl ArrowCollector {
    /// Removes and returns the tables that have been collected.
    pub fn take_tables(&self) -> Result<CheckTables, Error> {
        let source_schema = lock_mutex(&self.source_schema);
        Ok(CheckTables {
            clean: self.clean.take_table(source_schema.as_ref())?,
            rejects: self.rejects.take_table(source_schema.as_ref())?,
            violations: self.violations.take_table(None)?,
            valid: self.valid.take_table(None)?,
        })
    }

    fn capture_source_schema(&self, body: &Body) {
        let Body::Table(table) = body else { return };
        let Some(typed) = &table.typed else { return };

        lock_mutex(&self.source_schema).get_or_insert_with(|| {
            let mut fields = Vec::new();
            for (column_index, field) in typed.arrays.schema_ref().fields().iter().enumerate() {
                if typed.get_passthrough_array(column_index).is_some() {
                    fields.push(field.clone());
                }
            }
            Schema::new(fields)
        });
    }
}

impl Watcher for ArrowCollector {
    fn observe_batch<'s>(&'s self, checked: &Checked<'_>) -> Result<OrderedStep<'s>, Error> {
        self.capture_source_schema(&checked.data.batch.body);

        let clean = OutputBatch::from_rows(&CleanRows::new(checked).with_any_layout())?;
        let reject_rows = Rejects::new(checked);
        let rejects = match reject_rows.to_source_arrays() {
            Some((header, arrays)) => {
                OutputBatch::from_arrays(header, arrays, reject_rows.row_count())?
            }
            None => OutputBatch::from_rows(&reject_rows)?,
        };
        let violations = OutputBatch::from_rows(&Violations::Records(checked))?;
        let valid = OutputBatch::from_arrays(
            Header { added_names: &["valid"], ..Header::default() },
            vec![Arc::new(BooleanArray::from(checked.valid.clone()))],
            checked.valid.len(),
        )?;

        Ok(Box::new(move || {
            self.clean.append_batch(clean)?;
            self.rejects.append_batch(rejects)?;
            self.violations.append_batch(violations)?;
            self.valid.append_batch(valid)?;
            Ok(())
        }))
    }

    fn observe_dataset_violations(&self, violations: &[DatasetViolation]) -> Result<(), Error> {
        let batch = OutputBatch::from_rows(&Violations::Dataset(violations))?;
        Ok(self.violations.append_batch(batch)?)
    }
}
