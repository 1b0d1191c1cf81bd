//! `python`, a user's function that the host calls on batches of records.

use std::{sync::Arc, time::Duration};

use arrow::buffer::BooleanBuffer;

use super::{RuleDefinition, Signatures, list_json_signatures};
use crate::{
    batch::FailureDetail,
    contract::{
        Node, RuleSpec,
        schema::{
            KeyDefinition, build_any_schema, build_count_schema, build_scalar_schema,
            build_string_schema,
        },
    },
    convert::ConvertedBatch,
    diagnostics::ContractError,
    fields::{FieldId, Fields},
    records::{CleanRows, Rows, build_record_batch, to_ipc},
    rules::{
        Batching, CompileContext, Evaluator, FunctionSpec, PythonFunction, RecordEvaluator,
        RuleAssertion, RuleCheck, RuleOutcome, SqlForm,
    },
    secrets::REDACTED,
    types::LogicalType,
};

const DEFAULT_TIMEOUT_SECONDS: usize = 60;

const BATCH_MODES: &[(&str, Batching)] = &[
    ("false", Batching::Single),
    ("true", Batching::Records),
    ("polars", Batching::Polars),
    ("pandas", Batching::Pandas),
    ("pyarrow", Batching::Pyarrow),
];

/// Requires a Python function to accept each record.
pub struct Python {
    /// The value of the `python` key, which import errors point at.
    source: Node,
    function: FunctionSpec,
}

impl RuleDefinition for Python {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "python",
        summary: "A Python function, as `module.function`, that validates each record.",
        details: "See [python](rules.md#python).",
        value_schema: build_string_schema,
        example: "fields: {total: float}\nrules:\n  - python: app.validators.check_total",
    };
    const OPTIONS: &'static [KeyDefinition] = &[
        KeyDefinition {
            name: "config",
            summary: "The function's second argument.",
            details: "It is passed only if the function has a second parameter.",
            value_schema: build_any_schema,
            example: "rules:\n  - {python: app.validators.check_total, config: {tolerance: 0.01}}",
        },
        KeyDefinition {
            name: "timeout",
            summary: "The time limit for one call, in seconds.",
            details: "The default is 60. A call that exceeds it stops the run with exit status 2.",
            value_schema: build_count_schema,
            example: "rules:\n  - {python: app.validators.check_total, timeout: 300}",
        },
        KeyDefinition {
            name: "batch",
            summary: "Passes many records per call: `true` for a list, or `polars`, `pandas` or `pyarrow` \
                for a data frame.",
            details: "",
            value_schema: build_scalar_schema,
            example: "rules:\n  - {python: app.validators.check_totals, batch: polars}",
        },
    ];
    const READS_WHOLE_RECORD: bool = true;
    const MAY_BLOCK: bool = true;

    fn parse(
        node: &Node,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        let name = node.text()?.to_owned();
        let timeout_seconds = spec.node.parse_key("timeout", Node::parse_usize)?;
        let batching =
            spec.node.parse_key("batch", |mode| mode.parse_choice("`batch` mode", BATCH_MODES))?;
        let function = FunctionSpec {
            name,
            config: spec.node.get("config").map_or_else(|| "{}".to_owned(), Node::to_json),
            decimal_paths: list_decimal_paths(context.fields),
            batching: batching.unwrap_or(Batching::Single),
            timeout: Duration::from_secs(timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS) as u64),
            contract_location: node.span.file.name.clone(),
        };
        Ok(Self { source: node.clone(), function })
    }

    fn build_check(
        &self,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let FunctionSpec { name, batching, .. } = &self.function;
        let function = context
            .host
            .python
            .load(self.function.clone())
            .map_err(|message| self.source.error(message))?;
        let evaluator =
            Evaluator::Records(Box::new(PythonEvaluator { function, batching: *batching }));
        let reason = format!("failed {}", spec.name.as_ref().unwrap_or(name));
        Ok(RuleCheck::new(Self::KEY.name, reason, Vec::new(), evaluator).with_title(name))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::Unsupported("the rule calls a Python function")
    }

    fn to_assertion(&self) -> RuleAssertion {
        RuleAssertion::Opaque
    }

    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
        Ok(list_json_signatures(spec, &[Self::KEY.name, "config", "batch"]))
    }
}

fn list_decimal_paths(fields: &Fields) -> Vec<Vec<String>> {
    (0..fields.all().len())
        .filter(|id| matches!(fields[*id].logical_type(), LogicalType::Decimal { .. }))
        .map(|id| list_path_segments(fields, id))
        .collect()
}

fn list_path_segments(fields: &Fields, field_id: FieldId) -> Vec<String> {
    let mut segments = Vec::new();
    for id in std::iter::once(field_id).chain(fields.ancestors(field_id)) {
        let field = &fields[id];
        segments.push(if field.path.ends_with("[]") {
            "[]".to_owned()
        } else {
            field.name.clone()
        });
    }
    segments.reverse();
    segments
}

struct PythonEvaluator {
    function: Arc<dyn PythonFunction>,
    batching: Batching,
}

impl PythonEvaluator {
    fn encode_records(&self, records: &CleanRows<'_>) -> Result<Vec<u8>, String> {
        match self.batching {
            Batching::Single | Batching::Records => {
                let mut lines = Vec::new();
                records.write_json_lines(&mut lines);
                Ok(lines)
            }
            Batching::Polars | Batching::Pandas | Batching::Pyarrow => to_ipc(&build_record_batch(
                records.header().all_names(),
                records.to_arrays()?,
                records.row_count(),
            )?),
        }
    }
}

impl RecordEvaluator for PythonEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let checked = data.filter_converted_rows(data.fields.top_level(), scope);
        let records = self.encode_records(&CleanRows::from_converted(data, &checked, true))?;
        let rows: Vec<usize> = checked.set_indices().collect();
        if rows.is_empty() {
            return Ok(RuleOutcome { checked, failed: Vec::new() });
        }

        let failures = self.function.call(records).map_err(|message| {
            // The text of an exception may contain data values.
            match message.split_once(": ") {
                Some((prefix, _)) if data.fields.has_sensitive() => format!("{prefix}: {REDACTED}"),
                _ => message,
            }
        })?;

        let mut failed = Vec::with_capacity(failures.len());
        for (index, detail) in failures {
            let Some(&row) = rows.get(index) else {
                return Err(format!(
                    "a Python rule returned a result for record {index} of a batch of {}",
                    rows.len()
                ));
            };
            failed
                .push((row, Some(Box::new(FailureDetail { detail, ..FailureDetail::default() }))));
        }
        Ok(RuleOutcome { checked, failed })
    }
}
