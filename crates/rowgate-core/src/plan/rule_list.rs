//! Compiles a contract's rules in evaluation order, and assigns each a unique name.

use std::collections::HashSet;

use crate::{
    contract::{Contract, Entry, RuleSpec, UnknownFields},
    diagnostics::ContractError,
    fields::FieldId,
    rules::{CompileContext, Constraint, Evaluator, Rule, RuleCheck, RuleKind, implicit},
};

pub(super) fn compile_rules(context: &CompileContext<'_>) -> Result<Vec<Rule>, ContractError> {
    let contract = context.contract;
    let mut rules = vec![Rule::built_in("parse", implicit::parse::build_check(contract))];
    for (field_id, field) in context.fields.all().iter().enumerate() {
        if let Some(check) = implicit::conversion::build_check(field_id, field) {
            rules.push(Rule::built_in(format!("{}.{}", field.path, check.code), check));
        }
        for check in compile_constraints(&field.constraints, field_id, context)? {
            rules.push(Rule::new(format!("{}.{}", field.path, check.code), vec![check]));
        }
    }
    for entry_index in 0..contract.rules.len() {
        rules.extend(compile_rule_entry(entry_index, context)?);
    }
    if contract.unknown_fields == UnknownFields::Reject {
        rules.push(Rule::built_in("unknown_fields", implicit::unknown_fields::build_check()));
    }

    let is_xsd = |rule: &&Rule| matches!(rule.checks[0].evaluator, Evaluator::Xsd(_));
    if rules.iter().filter(is_xsd).count() > 1 {
        return Err(ContractError::new("a contract can have only one XSD")
            .with_help("import the other schemas from one of them"));
    }

    assign_unique_names(&mut rules, contract)?;
    Ok(rules)
}

fn compile_constraints(
    entries: &[Entry],
    field_id: FieldId,
    context: &CompileContext<'_>,
) -> Result<Vec<RuleCheck>, ContractError> {
    let mut checks = Vec::new();
    for entry in entries {
        checks.extend(Constraint::compile(entry, field_id, context)?);
    }
    Ok(checks)
}

/// Compiles one entry of `rules`.
///
/// Each constraint becomes a separate rule, unless the entry has an option that treats them as one.
fn compile_rule_entry(
    entry_index: usize,
    context: &CompileContext<'_>,
) -> Result<Vec<Rule>, ContractError> {
    let spec = &context.contract.rules[entry_index];
    let Some(path) = &spec.field else {
        let check = RuleKind::compile(spec, context)?;
        return Ok(vec![build_rule(entry_index, check.title.clone(), vec![check], context)?]);
    };

    let field_id = context.fields.resolve_path(path.text()?, &path.span)?;
    let checks = compile_constraints(&spec.conditions, field_id, context)?;
    if checks.is_empty() {
        return Err(spec
            .node
            .error("the rule has no condition, because all of its constraints are `false`"));
    }

    let groups = if is_single_rule(spec) {
        vec![checks]
    } else {
        checks.into_iter().map(|check| vec![check]).collect()
    };
    let mut rules = Vec::new();
    for checks in groups {
        let codes: Vec<&str> = checks.iter().map(|check| check.code).collect();
        let default_name = format!("{}.{}", context.fields[field_id].path, codes.join("+"));
        rules.push(build_rule(entry_index, default_name, checks, context)?);
    }
    Ok(rules)
}

fn is_single_rule(spec: &RuleSpec) -> bool {
    spec.name.is_some()
        || spec.threshold.is_some()
        || spec.message.is_some()
        || !spec.examples.is_empty()
}

fn build_rule(
    entry_index: usize,
    default_name: String,
    checks: Vec<RuleCheck>,
    context: &CompileContext<'_>,
) -> Result<Rule, ContractError> {
    let spec = &context.contract.rules[entry_index];
    // An aggregation applies `when` itself.
    let is_aggregation = matches!(checks[0].evaluator, Evaluator::Dataset(_));
    Ok(Rule {
        when: if is_aggregation { None } else { context.compile_when(spec)? },
        severity: spec.severity,
        threshold: spec.threshold,
        message: spec.message.clone(),
        tags: spec.tags.clone(),
        examples: spec.examples.clone(),
        entry_index: Some(entry_index),
        ..Rule::new(spec.name.clone().unwrap_or(default_name), checks)
    })
}

/// Rejects duplicate explicit names, and appends `#2`, `#3` and so on to duplicate generated names.
fn assign_unique_names(rules: &mut [Rule], contract: &Contract) -> Result<(), ContractError> {
    let get_explicit_name = |rule: &Rule| contract.rules[rule.entry_index?].node.get("name");

    let mut used_names = HashSet::new();
    for rule in rules.iter() {
        if let Some(name) = get_explicit_name(rule)
            && !used_names.insert(rule.name.clone())
        {
            return Err(name.error(format!(
                "two rules are named `{}`; set a unique `name` on each",
                rule.name
            )));
        }
    }

    for rule in rules.iter_mut().filter(|rule| get_explicit_name(rule).is_none()) {
        let base_name = rule.name.clone();
        let mut suffix = 1;
        while !used_names.insert(rule.name.clone()) {
            suffix += 1;
            rule.name = format!("{base_name}#{suffix}");
        }
    }
    Ok(())
}
