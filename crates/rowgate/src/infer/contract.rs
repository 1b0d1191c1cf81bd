//! Writes the inferred contract as YAML. Properties that are likely to vary between files, such as
//! ranges, are written only as comments.

use std::collections::HashSet;

use rowgate_core::{
    batch::normalize_column_name,
    contract::{
        Node, Variables,
        emit::{format_flow, format_scalar, quote_string},
    },
    expression::list_referenced_columns,
    formatting::{format_count, format_percentage},
    redact_credentials,
    types::LogicalType,
};
use serde_json::{Map, Value, json};

use super::{
    Infer, InputSummary,
    choice::TypeChoice,
    profile::format_range,
    separators::DetectedSeparators,
    stats::{FieldStats, MAX_ENUM_VALUES, Uniqueness},
    text_formats::STRING_FORMATS,
};
use crate::scan::{ScanSummary, lattice::TypeClass};

/// The minimum number of values from which `one_of` is inferred. Each value occurs at least
/// `MIN_ENUM_VALUE_COUNT` times and has at most `MAX_ENUM_VALUE_BYTES`.
const MIN_ENUM_SAMPLE_SIZE: u64 = 100;
const MIN_ENUM_VALUE_COUNT: u64 = 5;
const MAX_ENUM_VALUE_BYTES: usize = 60;

const MIN_FORMAT_MATCHES: u64 = 3;

const AMBIGUOUS_SEPARATORS_COMMENT: &str = "# Separators in numbers could be thousands or \
 decimal separators: infer again with --read thousands=, or --read decimal=,";

pub struct ContractWriter<'a> {
    pub infer: &'a Infer,
    pub summary: &'a InputSummary,
    pub scan_summary: &'a ScanSummary,
    pub separators: DetectedSeparators,
}

/// The relation of a field to the object or list that contains it.
#[derive(Default)]
struct FieldContext<'a> {
    /// The name in the source, if the contract uses a different one.
    alias: Option<&'a str>,
    /// Whether every enclosing object has the field.
    is_always_present: bool,
    /// Whether some tabular inputs lack its column.
    is_optional: bool,
}

/// The YAML entries and the trailing comments of one field.
#[derive(Default)]
struct FieldDefinition {
    entries: Map<String, Value>,
    comments: Vec<String>,
}

impl FieldDefinition {
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.entries.insert(key.to_owned(), value.into());
    }
}

impl ContractWriter<'_> {
    pub fn write_contract(&self) -> String {
        let root = &self.summary.root;
        let unreadable_count = self.scan_summary.unreadable_count;
        let record_count = root.count + unreadable_count;

        let mut lines = vec![format!(
            "# Inferred from {} of {}. The comments say what was seen, and are not checked.",
            format_count(record_count, "record"),
            quote_string(&redact_credentials(&self.infer.input.to_string()))
        )];
        if let Some(name) = self.derive_contract_name() {
            lines.push(format!("name: {}", format_flow(&escape_literal(name))));
        }
        let read_options = self.build_read_options();
        if !read_options.is_empty() {
            lines.push(format!("read: {}", format_flow(&read_options.into())));
        }
        if self.separators == DetectedSeparators::Ambiguous {
            lines.push(AMBIGUOUS_SEPARATORS_COMMENT.to_owned());
        }

        lines.push("fields:".to_owned());
        self.write_members(root, 1, &mut lines);
        if root.hidden_member_count > 0 {
            lines.push(format!("  # {}", describe_hidden_members(root)));
        }

        if unreadable_count > 0 {
            if let Some(problem) = self.scan_summary.problems.first() {
                lines.push(format!("# {}", quote_string(problem)));
            }
            // The number of unreadable records varies, so allow slightly more than twice as many.
            let allowed_count =
                (2 * unreadable_count + 2).min(record_count / 2).max(unreadable_count);
            let threshold = format_percentage(record_count - allowed_count, record_count);
            lines.push(format!("threshold: {threshold}"));
        }
        lines.join("\n") + "\n"
    }

    /// Returns the input's file stem or table name. A date suffix is removed, so that the runs of
    /// different days share one history.
    fn derive_contract_name(&self) -> Option<&str> {
        let input = &self.infer.input;
        let file_stem = input.path().and_then(|path| path.file_name()?.to_str()?.split('.').next());
        let table_name = input.selector.as_deref().filter(|selector| !selector.contains(' '));
        let name = file_stem
            .or(table_name)?
            .trim_end_matches(|character: char| !character.is_alphabetic());
        (!name.is_empty()).then_some(name)
    }

    fn build_read_options(&self) -> Map<String, Value> {
        let mut options = Map::new();
        for (key, value) in &self.infer.read {
            options.insert(key.clone(), escape_literal(value));
        }
        if let Some(locale) = self.separators.locale() {
            for (key, separator) in locale.read_options() {
                options.entry(*key).or_insert(json!(separator));
            }
        }
        options
    }

    /// Appends the members of `object` to `lines`, at indentation level `depth`.
    fn write_members(&self, object: &FieldStats, depth: usize, lines: &mut Vec<String>) {
        let mut used_names: HashSet<String> =
            object.members.keys().map(|name| normalize_column_name(name)).collect();

        for (name, stats) in &object.members {
            if stats.is_unnamed {
                let indent = "  ".repeat(depth);
                lines.push(format!("{indent}# {name} has values and no name in the header"));
                continue;
            }

            let identifier = if is_bare_identifier(name) {
                name.clone()
            } else {
                generate_identifier(name, &mut used_names)
            };
            let is_always_present = stats.count == object.class_count(TypeClass::Object);
            let context = FieldContext {
                alias: (identifier != *name).then_some(name),
                is_always_present,
                is_optional: !is_always_present && depth == 1 && self.summary.has_table,
            };
            self.write_field(&identifier, stats, &context, depth, lines);
        }
    }

    /// Appends a scalar field as one line in flow style, and a nested field in block style.
    fn write_field(
        &self,
        name: &str,
        stats: &FieldStats,
        context: &FieldContext<'_>,
        depth: usize,
        lines: &mut Vec<String>,
    ) {
        let choice = TypeChoice::from_stats(stats, self.separators.locale());
        let FieldDefinition { entries, comments } =
            self.define_field(name, stats, &choice, context);

        let indent = "  ".repeat(depth);
        let key = format_scalar(name);
        let comment = if comments.is_empty() {
            String::new()
        } else {
            format!("  # {}", comments.join("; "))
        };
        let items = stats.items.as_deref().filter(|_| choice.logical_type == LogicalType::List);
        let has_members = choice.logical_type == LogicalType::Object && !stats.members.is_empty();
        if items.is_none() && !has_members {
            lines.push(format!("{indent}{key}: {}{comment}", format_flow(&entries.into())));
            return;
        }

        lines.push(format!("{indent}{key}:{comment}"));
        for (key, value) in &entries {
            lines.push(format!("{indent}  {key}: {}", format_flow(value)));
        }
        if let Some(items) = items {
            self.write_field("items", items, &FieldContext::default(), depth + 1, lines);
        } else {
            lines.push(format!("{indent}  fields:"));
            self.write_members(stats, depth + 2, lines);
        }
    }

    fn define_field(
        &self,
        name: &str,
        stats: &FieldStats,
        choice: &TypeChoice,
        context: &FieldContext<'_>,
    ) -> FieldDefinition {
        let mut field = FieldDefinition::default();
        field.comments.extend(choice.comment.clone());
        if choice.logical_type != LogicalType::Any {
            field.set("type", choice.logical_type.to_string());
        }
        if let Some(alias) = context.alias {
            field.set("aliases", json!([escape_literal(alias)]));
        }
        if context.is_optional {
            field.set("optional", true);
        }
        match choice.datetime_formats.as_slice() {
            [] => {}
            [format] => field.set("format", format.as_str()),
            formats => field.set("format", formats),
        }

        let error_values = stats.error_values.iter().map(String::as_str);
        let null_values: Vec<&str> =
            choice.null_markers.iter().copied().chain(error_values).collect();
        if !null_values.is_empty() {
            field.set("null_values", null_values);
        }

        let has_no_nulls = stats.non_empty_count() == stats.count && choice.null_markers.is_empty();
        if context.is_always_present && stats.count > 0 && has_no_nulls {
            field.set("required", true);
            add_unique_constraint(stats, choice, &mut field);
        }
        if choice.logical_type == LogicalType::String
            && stats.empty_count == 0
            && choice.comment.is_none()
        {
            add_string_constraints(name, stats, &mut field);
        }

        if let Some(range) = format_range(stats, choice.logical_type, self.separators.locale()) {
            field.comments.push(format!("seen {range}"));
        }
        if stats.is_personal {
            field.comments.push("looks personal: consider `sensitive: true`".to_owned());
        }
        if stats.hidden_member_count > 0 {
            field.comments.push(describe_hidden_members(stats));
        }
        field
    }
}

fn add_unique_constraint(stats: &FieldStats, choice: &TypeChoice, field: &mut FieldDefinition) {
    let has_key_type = matches!(choice.logical_type, LogicalType::Int | LogicalType::String);
    if stats.count < 2 || !has_key_type || choice.needs_separators {
        return;
    }
    match stats.uniqueness {
        Uniqueness::Distinct(_) => field.set("unique", true),
        Uniqueness::BudgetExceeded => field.comments.push(
            "no duplicate was found before the --memory limit was reached, so it may be unique"
                .to_owned(),
        ),
        Uniqueness::NotTracked | Uniqueness::Fingerprints(_) | Uniqueness::HasDuplicates => {}
    }
}

/// Adds `format` if every value has one, and otherwise `one_of` if there are few distinct values.
fn add_string_constraints(name: &str, stats: &FieldStats, field: &mut FieldDefinition) {
    let value_count = stats.non_empty_count();
    let best_format = find_best_format(name, stats);
    if let Some((format, match_count)) = best_format
        && match_count == value_count
        && !stats.has_padding
    {
        field.set("format", format);
        return;
    }

    if !stats.is_personal
        && let Some(values) = detect_enum_values(stats)
    {
        field.set("one_of", values);
        for (text, count) in &stats.value_counts {
            if 100 * count < value_count {
                let percentage = format_percentage(*count, value_count);
                field.comments.push(format!("{} is rare ({percentage})", quote_string(text)));
            }
        }
    }

    if let Some((format, match_count)) = best_format
        && match_count < value_count
    {
        let outlier_count = value_count - match_count;
        if match_count >= 4 * outlier_count {
            field.comments.push(format!(
                "nearly format {format}, but for {} ({})",
                format_count(outlier_count, "value"),
                format_percentage(outlier_count, value_count)
            ));
        }
    }
}

/// Returns the name and the match count of the string format that matches the most values.
fn find_best_format(field_name: &str, stats: &FieldStats) -> Option<(&'static str, u64)> {
    let field_name = field_name.to_lowercase();
    let (format, match_count) = STRING_FORMATS
        .into_iter()
        .zip(stats.format_counts)
        .filter(|(format, _)| field_name.contains(format.name_keyword))
        .max_by_key(|(_, match_count)| *match_count)?;
    (match_count >= MIN_FORMAT_MATCHES).then_some((format.name, match_count))
}

/// Returns the sorted values for `one_of`, if the sample is likely to contain all possible values.
fn detect_enum_values(stats: &FieldStats) -> Option<Vec<Value>> {
    // A single value may be specific to this file, such as its date.
    let is_enum = (2..=MAX_ENUM_VALUES).contains(&stats.value_counts.len())
        && stats.non_empty_count() >= MIN_ENUM_SAMPLE_SIZE
        && stats.value_counts.iter().all(|(text, count)| {
            *count >= MIN_ENUM_VALUE_COUNT && text.len() <= MAX_ENUM_VALUE_BYTES
        });
    if !is_enum {
        return None;
    }

    let mut texts: Vec<&str> = stats.value_counts.iter().map(|(text, _)| text.as_str()).collect();
    texts.sort_unstable();
    Some(texts.into_iter().map(escape_literal).collect())
}

fn describe_hidden_members(object: &FieldStats) -> String {
    let names = format_count(object.hidden_member_count as u64, "field name");
    format!("omitted {names} that may be personal data")
}

/// Escapes `${` in `text`, so that a contract does not read it as a variable.
fn escape_literal(text: &str) -> Value {
    Variables::escape(text).into()
}

/// Returns whether SQL reads `name` as a column without quotes.
fn is_bare_identifier(name: &str) -> bool {
    if !name.chars().all(|character| character.is_alphanumeric() || character == '_') {
        return false;
    }
    let expression = Node::from_text("name", &format!("{name} is null"));
    list_referenced_columns(&expression, &Variables::default())
        .is_ok_and(|columns| columns == [name])
}

/// Derives a bare identifier from `name` that is not in `used_names`, and inserts it there.
fn generate_identifier(name: &str, used_names: &mut HashSet<String>) -> String {
    let lowercase_name = name.replace(['\'', '’'], "").to_lowercase();
    let words: Vec<&str> = lowercase_name
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut base = words.join("_");
    if !base.starts_with(char::is_alphabetic) {
        base = format!("field_{base}").trim_end_matches('_').to_owned();
    }

    [base.clone(), format!("{base}_")]
        .into_iter()
        .chain((2..9).map(|suffix| format!("{base}_{suffix}")))
        .chain((1..).map(|suffix| format!("field_{suffix}")))
        .find(|candidate| {
            is_bare_identifier(candidate) && used_names.insert(normalize_column_name(candidate))
        })
        .expect("the sequence of candidates is infinite")
}
