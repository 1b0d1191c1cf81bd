//! A contract compiled for execution. Every contract error is found here, before any data is read.

mod checked;
mod declarations;
mod evaluate;
mod fields;
mod refusal;
mod replay;
mod rule_list;

pub use self::{
    checked::{Checked, Failure},
    declarations::{DeclaredField, DeclaredRule},
    evaluate::Evaluated,
    refusal::Refusal,
};
use crate::{
    batch::Batch,
    contract::{Contract, Severity, Threshold},
    convert::ConvertedBatch,
    diagnostics::ContractError,
    expression::Compiler,
    fields::Fields,
    keys::{KeyLookup, Keys},
    rules::{
        AnomalyBounds, CompileContext, Evaluator, Host, Rule, RuleCheck, RuleKind, Xsd,
        record_reads,
    },
};

/// A compiled contract. It is immutable, so any number of threads can evaluate batches with it.
pub struct Plan {
    /// The contract that the plan was compiled from.
    pub contract: Contract,
    /// The compiled fields.
    pub fields: Fields,
    /// The compiled rules, in the order in which failure reasons are listed.
    pub rules: Vec<Rule>,
    /// Every location that the plan reads, including the contract's own.
    pub files: Vec<String>,
    /// Whether a top-level JSON array is one record, because a schema describes an array.
    pub is_array_one_record: bool,
    /// Whether an expression captured the compile time, so that the plan is valid for only one run.
    pub reads_clock: bool,
}

impl Plan {
    /// Compiles `contract`, loading its schemas and Python functions through `host`.
    pub fn compile(contract: Contract, host: &Host) -> Result<Self, ContractError> {
        let (plan, schema_locations) = record_reads(host.resolver.clone(), |resolver| {
            Self::compile_rules(contract, &Host { resolver, ..host.clone() })
        });
        let mut plan = plan?;

        let reference_locations = plan.evaluators().filter_map(|evaluator| match evaluator {
            Evaluator::References(reference) => Some(reference.location.clone()),
            _ => None,
        });
        plan.files = reference_locations
            .chain(plan.contract.files.clone())
            .chain(schema_locations)
            .collect();

        if plan.fields.top_level().is_empty() {
            plan.configure_for_record_schemas();
        }
        Ok(plan)
    }

    fn compile_rules(contract: Contract, host: &Host) -> Result<Self, ContractError> {
        let sql = Compiler::new(&contract, host.start_time);
        let fields = Fields::compile(&contract, &sql)?;
        let context = CompileContext { contract: &contract, fields: &fields, sql: &sql, host };
        let rules = rule_list::compile_rules(&context)?;
        let reads_clock = sql.reads_clock();
        Ok(Self {
            contract,
            fields,
            rules,
            files: Vec::new(),
            is_array_one_record: false,
            reads_clock,
        })
    }

    /// Adapts the JSON reader to the JSON Schemas of a contract that has no fields.
    fn configure_for_record_schemas(&mut self) {
        for check in self.rules.iter().flat_map(|rule| &rule.checks) {
            if let Evaluator::Records(schema) = &check.evaluator
                && check.definition.is_schema()
            {
                self.fields.request_token_index();
                self.is_array_one_record |= schema.expects_array();
            }
        }
    }

    /// Yields the checks of every rule, in order.
    pub fn checks(&self) -> impl Iterator<Item = &RuleCheck> {
        self.rules.iter().flat_map(|rule| &rule.checks)
    }

    /// Yields the evaluator of every check, in order.
    pub fn evaluators(&self) -> impl Iterator<Item = &Evaluator> {
        self.checks().map(|check| &check.evaluator)
    }

    fn rule_kinds(&self) -> impl Iterator<Item = &RuleKind> {
        self.checks().filter_map(|check| check.definition.as_kind())
    }

    /// Returns whether a run with this overall `threshold` can pass although some records are invalid.
    pub fn can_pass_with_invalid(&self, threshold: Threshold) -> bool {
        let error_rules = self.rules.iter().filter(|rule| rule.severity == Severity::Error);
        let rule_thresholds = error_rules.filter_map(|rule| rule.threshold);
        rule_thresholds.chain([threshold]).any(|threshold| threshold != Threshold::ALL)
    }

    /// Yields the index and the parameters of each `anomaly` rule.
    pub fn anomalies(&self) -> impl Iterator<Item = (usize, AnomalyBounds)> {
        self.rules.iter().enumerate().filter_map(|(rule_index, rule)| {
            match rule.checks[0].definition.as_kind()? {
                RuleKind::Anomaly(anomaly) => Some((rule_index, anomaly.bounds)),
                _ => None,
            }
        })
    }

    /// Returns whether a rule waits for another process or data set.
    pub fn may_block(&self) -> bool {
        self.rule_kinds().any(RuleKind::may_block)
    }

    /// Returns whether a rule can read fields that it does not name.
    pub fn reads_whole_records(&self) -> bool {
        self.rule_kinds().any(RuleKind::reads_whole_record)
    }

    /// Returns the contract's XSD, if it has one.
    pub fn xsd(&self) -> Option<&Xsd> {
        self.evaluators().find_map(|evaluator| match evaluator {
            Evaluator::Xsd(xsd) => Some(xsd),
            _ => None,
        })
    }

    fn convert_batch(&self, mut batch: Batch) -> ConvertedBatch<'_> {
        replay::restore_rejects(self, &mut batch);
        ConvertedBatch::new(&self.fields, batch)
    }

    /// Converts `batch` and evaluates the rules that need no other batch.
    pub fn evaluate(&self, batch: Batch) -> Result<Evaluated<'_>, String> {
        Evaluated::new(self, self.convert_batch(batch), |_| true)
    }

    /// Returns the key lookups that [`Self::evaluate`] would produce, without running the other rules.
    pub fn extract_lookups(&self, batch: Batch) -> Result<Vec<KeyLookup>, String> {
        let has_keys = |rule: &Rule| rule.checks.iter().any(|check| check.evaluator.has_keys());
        Ok(Evaluated::new(self, self.convert_batch(batch), has_keys)?.lookups)
    }

    /// Encodes all top-level fields of each record as one key, skipping records with a null in any.
    ///
    /// Also returns the number of records that are malformed or failed conversion.
    pub fn extract_keys(&self, batch: Batch) -> (Keys, usize) {
        let data = self.convert_batch(batch);
        let field_ids = self.fields.top_level();
        let converted_rows = data.filter_converted_rows(field_ids, &data.batch.readable_mask());
        let failed_count = converted_rows.len() - converted_rows.count_set_bits();

        let mut complete_rows = converted_rows;
        for field_id in field_ids {
            complete_rows = &complete_rows & &data.columns[*field_id].present;
        }
        let rows: Vec<u32> = complete_rows.set_indices_u32().collect();
        (Keys::from_fields(&data, field_ids, &rows), failed_count)
    }
}
