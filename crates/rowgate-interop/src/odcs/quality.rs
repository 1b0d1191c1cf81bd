//! Translates ODCS quality rules.
//!
//! A rule that allows no violations rejects each violating record. Any other becomes a `dataset` rule.

use std::sync::LazyLock;

use regex::Regex;
use rowgate_core::{
    ContractError,
    contract::{Node, Variables},
    types::number::Digits,
};

use super::import::{Column, Importer};
use crate::Entries;

/// Each operator and its SQL template, in which `{}` is the metric and `{0}` and `{1}` are operands.
const OPERATORS: &[(&str, &str)] = &[
    ("mustBe", "{} = {0}"),
    ("mustNotBe", "{} <> {0}"),
    ("mustBeGreaterThan", "{} > {0}"),
    ("mustBeGreaterOrEqualTo", "{} >= {0}"),
    ("mustBeLessThan", "{} < {0}"),
    ("mustBeLessOrEqualTo", "{} <= {0}"),
    ("mustBeBetween", "({} > {0} and {} < {1})"),
    ("mustNotBeBetween", "({} <= {0} or {} >= {1})"),
];

/// The keys of a quality rule that do not constrain the data.
const METADATA_KEYS: &[&str] = &[
    "id",
    "name",
    "description",
    "authoritativeDefinitions",
    "businessImpact",
    "customProperties",
    "dimension",
    "method",
    "schedule",
    "scheduler",
    "tags",
];

const RULE_KEYS: &[&str] = &[
    "type",
    "metric",
    "rule",
    "arguments",
    "validValues",
    "unit",
    "severity",
    "query",
    "engine",
    "implementation",
];

/// The quantity that a quality rule compares with its operands.
enum Metric {
    /// The number of records that satisfy the SQL `predicate`.
    ViolationCount {
        predicate: String,
        /// Field constraints that reject the same records, if there are any.
        constraints: Option<Entries>,
    },
    /// The number of duplicates of a key.
    DuplicateCount { field_paths: Vec<String>, sql_names: Vec<String> },
    /// Any other SQL aggregate.
    Aggregate(String),
}

/// The reason that a quality rule was not translated.
enum TranslationError {
    /// The rule is malformed.
    Invalid(ContractError),
    /// The rule is valid, but Rowgate cannot enforce it for this reason.
    Unsupported(String),
}

impl From<ContractError> for TranslationError {
    fn from(error: ContractError) -> Self {
        Self::Invalid(error)
    }
}

impl Column {
    /// Returns the quoted SQL name of the column.
    fn to_sql_name(&self) -> Result<String, TranslationError> {
        if self.type_name.is_none() {
            let reason = format!("`{}` requires a `logicalType` for this rule", self.logical_path);
            return Err(TranslationError::Unsupported(reason));
        }
        if self.is_in_list {
            let reason = "quality rules on the items of a list are not supported";
            return Err(TranslationError::Unsupported(reason.to_owned()));
        }

        let quote = |segment: &String| format!("\"{}\"", segment.replace('"', "\"\""));
        Ok(self.segments.iter().map(quote).collect::<Vec<_>>().join("."))
    }
}

fn get_text<'a>(rule: &'a Node, key: &str) -> Result<Option<&'a str>, ContractError> {
    rule.get_non_null(key).map(Node::text).transpose()
}

/// Returns an argument of a library metric. ODCS 3.0 puts arguments on the rule itself.
fn get_argument<'a>(rule: &'a Node, key: &str) -> Option<&'a Node> {
    let argument = rule.get_non_null("arguments").and_then(|arguments| arguments.get_non_null(key));
    argument.or(rule.get_non_null(key))
}

fn format_string_literal(text: &str) -> String {
    format!("'{}'", Variables::escape(&text.replace('\'', "''")))
}

/// Formats the non-null items of `values` as comma-separated SQL string literals.
fn format_literal_list(values: &Node) -> Result<String, ContractError> {
    let mut literals = Vec::new();
    for value in values.items().iter().filter(|value| !value.is_null()) {
        literals.push(format_string_literal(value.text()?));
    }
    Ok(literals.join(", "))
}

impl Importer<'_> {
    pub fn translate_quality_rule(
        &mut self,
        rule: &Node,
        column: Option<&Column>,
    ) -> Result<(), ContractError> {
        let mut allowed_keys = [METADATA_KEYS, RULE_KEYS].concat();
        allowed_keys.extend(OPERATORS.iter().map(|(key, _)| *key));
        rule.validate_keys(&allowed_keys)?;

        let rule_type = get_text(rule, "type")?.unwrap_or("library");
        let metric_name = get_text(rule, "metric")?.or(get_text(rule, "rule")?);
        let mut name = match get_text(rule, "id")? {
            Some(id) => id.to_owned(),
            None => self.build_constraint_name(column, metric_name.unwrap_or(rule_type)),
        };
        if self.apply_waiver(&name) {
            return Ok(());
        }

        let metric = match (rule_type, metric_name) {
            ("library", Some(metric_name)) => self.parse_library_metric(rule, metric_name, column),
            ("sql", _) => self.parse_query(rule.require("query")?.text()?, column),
            ("custom", _) => Err(TranslationError::Unsupported(format!(
                "custom rules for the engine `{}` are not supported",
                get_text(rule, "engine")?.unwrap_or_default()
            ))),
            _ => Err(TranslationError::Unsupported(
                "the rule is only a description, with no `metric` or `query`".to_owned(),
            )),
        };
        let mut entries = match metric {
            Ok(metric) => translate_condition(rule, metric)?,
            Err(TranslationError::Invalid(error)) => return Err(error),
            Err(TranslationError::Unsupported(reason)) => {
                self.report_unsupported(rule, name, reason);
                return Ok(());
            }
        };

        let severity = get_text(rule, "severity")?.unwrap_or_default().to_lowercase();
        if severity == "warning" || severity == "info" {
            entries.push(("severity", rule.with_text(&severity)));
        }
        while self.has_rule_named(&name) {
            name.push('\'');
        }
        entries.push(("name", rule.with_text(&name)));
        self.rules.push(rule.with_map(entries));
        Ok(())
    }

    fn has_rule_named(&self, name: &str) -> bool {
        self.rules
            .iter()
            .filter_map(|rule| rule.get("name")?.text().ok())
            .any(|other| other == name)
    }

    fn parse_library_metric(
        &self,
        rule: &Node,
        metric_name: &str,
        column: Option<&Column>,
    ) -> Result<Metric, TranslationError> {
        let mut key_columns = Vec::new();
        for property in get_argument(rule, "properties").map_or(&[][..], Node::items) {
            key_columns.push(self.find_column(property, property.text()?)?);
        }
        if key_columns.is_empty() {
            key_columns.extend(column);
        }

        match (metric_name, column) {
            ("rowCount", _) => Ok(Metric::Aggregate("count(*)".to_owned())),
            ("duplicateValues" | "duplicateCount", _) if !key_columns.is_empty() => {
                let sql_names = key_columns.iter().map(|column| column.to_sql_name());
                Ok(Metric::DuplicateCount {
                    sql_names: sql_names.collect::<Result<_, _>>()?,
                    field_paths: key_columns.iter().map(|column| column.field_path()).collect(),
                })
            }
            (_, Some(column)) => parse_column_metric(rule, metric_name, column),
            (_, None) => Err(TranslationError::Unsupported(format!(
                "the metric `{metric_name}` is unknown, or requires a property"
            ))),
        }
    }

    /// Parses a query that computes one aggregate over the imported object.
    fn parse_query(
        &self,
        query: &str,
        column: Option<&Column>,
    ) -> Result<Metric, TranslationError> {
        static SIMPLE_SELECT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?is)^\s*select\s+(.+?)\s+from\s+(\S+?)(?:\s+where\s+(.+?))?[\s;]*$")
                .expect("a valid pattern")
        });
        static UNSUPPORTED_CLAUSE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\b(select|group\s+by|having|union|limit)\b").expect("a valid pattern")
        });
        let unsupported_query = || {
            let reason = "`query` must select a single aggregate from this object";
            TranslationError::Unsupported(reason.to_owned())
        };

        let mut query = query.replace("${", "{");
        for placeholder in ["{property}", "{column}", "{field}"] {
            if let Some(column) = column
                && query.contains(placeholder)
            {
                query = query.replace(placeholder, &column.to_sql_name()?);
            }
        }

        let captures = SIMPLE_SELECT.captures(&query).ok_or_else(unsupported_query)?;
        let aggregate = &captures[1];
        let table = captures[2].rsplit('.').next().unwrap_or_default().trim_matches(['"', '`']);
        let predicate = captures.get(3).map(|predicate| predicate.as_str());
        let is_imported_object = ["{object}", "{table}", "{model}"].contains(&table)
            || self.object_names.iter().any(|name| name.eq_ignore_ascii_case(table));
        if !is_imported_object
            || UNSUPPORTED_CLAUSE.is_match(aggregate)
            || predicate.is_some_and(|predicate| UNSUPPORTED_CLAUSE.is_match(predicate))
        {
            return Err(unsupported_query());
        }

        let Some(predicate) = predicate else { return Ok(Metric::Aggregate(aggregate.to_owned())) };
        if matches!(aggregate.replace(' ', "").to_lowercase().as_str(), "count(*)" | "count(1)") {
            Ok(Metric::ViolationCount { predicate: predicate.to_owned(), constraints: None })
        } else if aggregate.ends_with(')') && aggregate.matches('(').count() == 1 {
            Ok(Metric::Aggregate(format!("{aggregate} filter (where {predicate})")))
        } else {
            Err(unsupported_query())
        }
    }
}

fn parse_column_metric(
    rule: &Node,
    metric_name: &str,
    column: &Column,
) -> Result<Metric, TranslationError> {
    let sql_name = column.to_sql_name()?;
    let has_validity_arguments =
        get_argument(rule, "validValues").is_some() || get_argument(rule, "pattern").is_some();
    match metric_name {
        "nullValues" => Ok(Metric::ViolationCount {
            predicate: format!("{sql_name} is null"),
            constraints: Some(vec![
                ("field", rule.with_text(&column.field_path())),
                ("not_null", rule.with_text("true")),
            ]),
        }),
        "missingValues" => {
            let values = match get_argument(rule, "missingValues") {
                Some(values) => format_literal_list(values)?,
                None => "''".to_owned(),
            };
            let mut predicate = format!("{sql_name} is null");
            if !values.is_empty() {
                predicate.push_str(&format!(" or cast({sql_name} as varchar) in ({values})"));
            }
            Ok(Metric::ViolationCount { predicate, constraints: None })
        }
        "invalidValues" | "validValues" if has_validity_arguments => {
            Ok(parse_invalid_values_metric(rule, column, &sql_name)?)
        }
        _ => Err(TranslationError::Unsupported(format!(
            "the metric `{metric_name}` is unknown, or its arguments are missing"
        ))),
    }
}

fn parse_invalid_values_metric(
    rule: &Node,
    column: &Column,
    sql_name: &str,
) -> Result<Metric, ContractError> {
    let type_name = column.type_name.as_deref().unwrap_or_default();
    let is_numeric_column =
        matches!(type_name, "int" | "float") || type_name.starts_with("decimal");
    let is_number = |value: &Node| value.text().is_ok_and(|text| Digits::parse(text).is_some());

    let mut predicates = Vec::new();
    let mut constraints = Entries::new();
    if let Some(values) = get_argument(rule, "validValues") {
        let mut literals = format_literal_list(values)?;
        if is_numeric_column && values.items().iter().all(is_number) {
            literals = literals.replace('\'', "");
        }
        predicates.push(format!("{sql_name} not in ({literals})"));
        constraints.push(("one_of", values.clone()));
    }
    let pattern = get_argument(rule, "pattern");
    if let Some(pattern) = pattern {
        let literal = format_string_literal(pattern.text()?);
        predicates.push(format!("not regexp_like(cast({sql_name} as varchar), {literal})"));
        constraints.push(("pattern", pattern.clone()));
    }
    constraints.push(("field", rule.with_text(&column.field_path())));

    // The `pattern` constraint applies only to strings.
    let has_equivalent_constraints = type_name == "string" || pattern.is_none();
    Ok(Metric::ViolationCount {
        predicate: predicates.join(" or "),
        constraints: has_equivalent_constraints.then_some(constraints),
    })
}

/// An operator of a quality rule.
struct Comparison<'a> {
    operator: &'static str,
    template: &'static str,
    operands: &'a Node,
}

impl Comparison<'_> {
    fn requires_zero(&self) -> bool {
        let operand = self.operands.text().ok().and_then(Digits::parse);
        matches!(self.operator, "mustBe" | "mustBeLessOrEqualTo")
            && operand.is_some_and(|digits| digits.is_zero())
    }

    fn to_sql(&self, aggregate: &str) -> Result<String, ContractError> {
        let invalid_operands = || {
            self.operands
                .error(format!("`{}` requires one number, or two for a range", self.operator))
        };

        let mut sql = self.template.to_owned();
        for (index, operand) in self.operands.items().iter().enumerate() {
            let placeholder = format!("{{{index}}}");
            let number = operand.text()?;
            if Digits::parse(number).is_none() || !self.template.contains(&placeholder) {
                return Err(invalid_operands());
            }
            sql = sql.replace(&placeholder, number);
        }
        if sql.contains("{0}") || sql.contains("{1}") {
            return Err(invalid_operands());
        }
        Ok(sql.replace("{}", aggregate))
    }
}

/// Translates `metric` and the operators of `rule` to the condition of a Rowgate rule.
fn translate_condition(rule: &Node, metric: Metric) -> Result<Entries, ContractError> {
    let comparisons: Vec<_> = OPERATORS
        .iter()
        .filter_map(|&(operator, template)| {
            Some(Comparison { operator, template, operands: rule.get_non_null(operator)? })
        })
        .collect();
    let is_violation_count = matches!(metric, Metric::ViolationCount { .. });
    let allows_no_violations = match comparisons.as_slice() {
        // `validValues` has no operator in ODCS 3.0.
        [] if is_violation_count && rule.get_non_null("validValues").is_some() => true,
        [] => return Err(rule.error("the rule requires an operator, such as `mustBe: 0`")),
        [comparison] => comparison.requires_zero(),
        _ => false,
    };

    let mut aggregate = match metric {
        Metric::ViolationCount { predicate, constraints } if allows_no_violations => {
            let check = || vec![("check", rule.with_text(&format!("({predicate}) is not true")))];
            return Ok(constraints.unwrap_or_else(check));
        }
        Metric::DuplicateCount { field_paths, .. } if allows_no_violations => {
            let fields = field_paths.iter().map(|path| rule.with_text(path)).collect();
            return Ok(vec![("unique", rule.with_list(fields))]);
        }
        Metric::ViolationCount { predicate, .. } => format!("count(*) filter (where {predicate})"),
        Metric::DuplicateCount { sql_names, .. } => {
            let casts: Vec<_> =
                sql_names.iter().map(|name| format!("cast({name} as varchar)")).collect();
            let key = casts.join(" || chr(31) || ");
            format!("(count({key}) - count(distinct {key}))")
        }
        Metric::Aggregate(aggregate) => aggregate,
    };
    if matches!(get_text(rule, "unit")?, Some("percent" | "%")) {
        aggregate.push_str(" * 100 / count(*)");
    }

    let conditions = comparisons.iter().map(|comparison| comparison.to_sql(&aggregate));
    let conditions: Vec<_> = conditions.collect::<Result<_, _>>()?;
    Ok(vec![("dataset", rule.with_text(&conditions.join(" and ")))])
}
