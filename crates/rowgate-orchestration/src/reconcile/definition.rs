//! Parses the definition of a validation, from an applied file or a row of the store.

use indexmap::IndexMap;
use rowgate::{DiffOptions, Side, Tolerance};
use rowgate_core::{
    ContractError,
    contract::{Node, Variables},
    types::Zone,
};

use crate::store::parse_list;

/// The kind of comparison that a validation performs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValidationKind {
    /// The number of rows, in total or by group.
    RowCount,
    /// SQL aggregates, in total or by group.
    Aggregate,
    /// The names and the types of the columns.
    DataTypes,
    /// Every row, as `diff` does.
    Rows,
}

/// The values of the `kind` key, in the order of the variants.
pub const KINDS: &[(&str, ValidationKind)] = &[
    ("row_count", ValidationKind::RowCount),
    ("aggregate", ValidationKind::Aggregate),
    ("data_types", ValidationKind::DataTypes),
    ("rows", ValidationKind::Rows),
];

/// The keys that every kind accepts.
const COMMON_KEYS: &[&str] = &[
    "code",
    "kind",
    "description",
    "left",
    "right",
    "contract",
    "allow_empty",
    "on_pass",
    "on_fail",
];

/// The keys that every kind that reads rows accepts.
const ROW_SELECTION_KEYS: &[&str] = &[
    "where",
    "left_where",
    "right_where",
    "timezone",
    "left_timezone",
    "right_timezone",
    "tolerance",
    "read_side",
];

impl ValidationKind {
    /// The value of the `kind` key.
    pub fn as_str(self) -> &'static str {
        KINDS[self as usize].0
    }

    /// Lists the keys that this kind accepts, in addition to the common keys.
    pub fn list_keys(self) -> Vec<&'static str> {
        match self {
            Self::RowCount => [ROW_SELECTION_KEYS, &["group_by"]].concat(),
            Self::Aggregate => [ROW_SELECTION_KEYS, &["group_by", "measures"]].concat(),
            Self::DataTypes => vec!["map", "ignore", "read_side"],
            Self::Rows => {
                [ROW_SELECTION_KEYS, &["key", "map", "ignore", "trim", "ignore_case", "out"]]
                    .concat()
            }
        }
    }
}

/// A source-to-target validation. The variables in its locations and its SQL are not expanded.
///
/// Each array has the value for the left side, and then that for the right side.
#[derive(Debug, Clone)]
pub struct Validation {
    /// The unique identifier.
    pub code: String,
    /// The kind of comparison.
    pub kind: ValidationKind,
    /// The location templates, which may start with the name of a connection.
    pub locations: [String; 2],
    /// The SQL predicates that select the rows.
    pub filters: [Option<String>; 2],
    /// The time zones of timestamps without an offset.
    pub zones: [Option<Zone>; 2],
    /// The SQL aggregates. For any kind but `aggregate`, this is `count(*)`.
    pub measures: Vec<String>,
    /// The SQL expressions that group the rows.
    pub group_by: Vec<String>,
    /// The options that it shares with `diff`.
    pub options: DiffOptions,
    /// The path or the stored name of the contract that types the columns of files.
    pub contract: Option<String>,
    /// The location template for the rows that differ.
    pub out: Option<String>,
    /// The codes of the actions to run after a pass.
    pub on_pass: Vec<String>,
    /// The codes of the actions to run after a failure or an error.
    pub on_fail: Vec<String>,
}

impl Validation {
    /// Lists the keys that any kind accepts.
    pub fn list_all_keys() -> Vec<&'static str> {
        let kind_keys = KINDS.iter().flat_map(|(_, kind)| kind.list_keys());
        COMMON_KEYS.iter().copied().chain(kind_keys).collect()
    }

    /// Parses `node`. Without `variables`, an option that references one keeps its default.
    pub fn parse(node: &Node, variables: Option<&Variables>) -> Result<Self, ContractError> {
        node.validate_keys(&Self::list_all_keys())?;
        let kind = node.require("kind")?.parse_choice("kind", KINDS)?;
        check_keys_apply(node, kind)?;

        let measures = match kind {
            ValidationKind::Aggregate => parse_optional_list(node, "measures")?,
            _ => vec!["count(*)".to_owned()],
        };
        if measures.is_empty() {
            return Err(node.error(
                "a validation of the kind aggregate requires `measures`, \
                 such as [sum(amount), max(ordered)]",
            ));
        }

        let parse_required_text = |key| node.require(key)?.text().map(str::to_owned);
        let parse_optional_text =
            |key| node.get_non_null(key).map(|value| value.text().map(str::to_owned)).transpose();
        Ok(Self {
            code: parse_required_text("code")?,
            kind,
            locations: [parse_required_text("left")?, parse_required_text("right")?],
            filters: parse_filters(node)?,
            zones: parse_time_zones(node, variables)?,
            measures,
            group_by: parse_optional_list(node, "group_by")?,
            options: parse_diff_options(node, variables)?,
            contract: parse_optional_text("contract")?,
            out: parse_optional_text("out")?,
            on_pass: parse_optional_list(node, "on_pass")?,
            on_fail: parse_optional_list(node, "on_fail")?,
        })
    }

    /// Formats the settings that determine the left side's measurement. A pending `LEFT` result is
    /// valid only while this text is unchanged.
    pub fn format_left_definition(&self) -> String {
        let [location, _] = &self.locations;
        let [filter, _] = &self.filters;
        serde_json::json!([self.kind.as_str(), location, filter, self.measures, self.group_by])
            .to_string()
    }
}

/// Fails if `node` sets a key that `kind` does not accept. A row of the store has every key, so a
/// null value counts as unset.
fn check_keys_apply(node: &Node, kind: ValidationKind) -> Result<(), ContractError> {
    let kind_keys = kind.list_keys();
    for entry in node.entries()? {
        let key = entry.key.as_str();
        if !entry.value.is_null() && !COMMON_KEYS.contains(&key) && !kind_keys.contains(&key) {
            return Err(entry.key_span.error(format!(
                "`{key}` does not apply to a validation of the kind {}; remove it, or change \
                 `kind`",
                kind.as_str()
            )));
        }
    }
    Ok(())
}

/// Returns the value of `key` in `node`, with its variables expanded. Without `variables`, a value
/// that references one is `None`.
pub fn expand_setting(
    node: &Node,
    key: &str,
    variables: Option<&Variables>,
) -> Result<Option<Node>, ContractError> {
    let Some(mut value) = node.get_non_null(key).cloned() else { return Ok(None) };
    match variables {
        Some(variables) => variables.expand_all(&mut value)?,
        None if value.to_json().contains("${") => return Ok(None),
        None => {}
    }
    Ok(Some(value))
}

/// Parses the options of a diff, whose keys are the same in a validation and in a pipeline stage.
pub fn parse_diff_options(
    node: &Node,
    variables: Option<&Variables>,
) -> Result<DiffOptions, ContractError> {
    let parse_flag = |key| match expand_setting(node, key, variables)? {
        Some(value) => parse_stored_bool(&value),
        None => Ok(false),
    };
    let tolerance = match expand_setting(node, "tolerance", variables)? {
        Some(value) => parse_tolerances(&value)?,
        None => Vec::new(),
    };
    Ok(DiffOptions {
        key: parse_optional_list(node, "key")?,
        map: node.get_non_null("map").map(parse_string_map).transpose()?.unwrap_or_default(),
        ignore: parse_optional_list(node, "ignore")?,
        tolerance,
        trim: parse_flag("trim")?,
        ignore_case: parse_flag("ignore_case")?,
        allow_empty: parse_flag("allow_empty")?,
        read_side: expand_setting(node, "read_side", variables)?
            .map(|value| value.text()?.parse().map_err(|message: String| value.error(message)))
            .transpose()?,
    })
}

/// Parses the filter of each side: `where`, combined with `left_where` or `right_where`.
pub fn parse_filters(node: &Node) -> Result<[Option<String>; 2], ContractError> {
    let get_template = |key: &str| node.get_non_null(key).map(Node::template).transpose();
    let shared = get_template("where")?;
    Ok([
        Side::combine_filters(shared, get_template("left_where")?),
        Side::combine_filters(shared, get_template("right_where")?),
    ])
}

/// Parses the time zone of each side: `left_timezone` or `right_timezone`, or else `timezone`.
pub fn parse_time_zones(
    node: &Node,
    variables: Option<&Variables>,
) -> Result<[Option<Zone>; 2], ContractError> {
    let parse_zone = |key: &str| {
        expand_setting(node, key, variables)?.map(|value| Zone::parse(&value)).transpose()
    };
    let shared = parse_zone("timezone")?;
    Ok([parse_zone("left_timezone")?.or(shared.clone()), parse_zone("right_timezone")?.or(shared)])
}

fn parse_optional_list(node: &Node, key: &str) -> Result<Vec<String>, ContractError> {
    node.get_non_null(key).map_or(Ok(Vec::new()), parse_list)
}

/// Parses a boolean, which a row of the store may also hold as `0` or `1`.
fn parse_stored_bool(node: &Node) -> Result<bool, ContractError> {
    match node.text() {
        Ok("0") => Ok(false),
        Ok("1") => Ok(true),
        _ => node.parse_bool(),
    }
}

fn parse_string_map(node: &Node) -> Result<IndexMap<String, String>, ContractError> {
    let entries = node.entries()?;
    entries.iter().map(|entry| Ok((entry.key.clone(), entry.value.text()?.to_owned()))).collect()
}

/// Parses one tolerance, a list of them, or a mapping from a column or a measure to its tolerance.
fn parse_tolerances(node: &Node) -> Result<Vec<Tolerance>, ContractError> {
    let texts = match parse_string_map(node) {
        Ok(map) => map.iter().map(|(column, tolerance)| format!("{column}={tolerance}")).collect(),
        Err(_) => node.parse_strings()?,
    };
    texts.iter().map(|text| text.parse().map_err(|message: String| node.error(message))).collect()
}
