//! Translates ODCS properties to fields.

use rowgate_core::{ContractError, contract::Node, rules::StringFormat};

use super::{
    date_patterns::convert_to_strftime,
    import::{Column, ELEMENT_METADATA_KEYS, Importer},
};
use crate::{Entries, get_non_null_items};

const PROPERTY_KEYS: &[&str] = &[
    "physicalName",
    "logicalType",
    "logicalTypeOptions",
    "required",
    "unique",
    "primaryKey",
    "primaryKeyPosition",
    "partitioned",
    "partitionKeyPosition",
    "classification",
    "encryptedName",
    "transformSourceObjects",
    "transformLogic",
    "transformDescription",
    "examples",
    "criticalDataElement",
    "relationships",
    "quality",
    "properties",
    "items",
];

/// Each `logicalType`, and the name of its Rowgate type.
const LOGICAL_TYPES: &[(&str, &str)] = &[
    ("string", "string"),
    ("date", "date"),
    ("timestamp", "timestamp"),
    ("time", "time"),
    ("number", "float"),
    ("integer", "int"),
    ("object", "object"),
    ("array", "list"),
    ("boolean", "bool"),
];

const INTEGER_PHYSICAL_TYPES: &[&str] = &[
    "int",
    "integer",
    "bigint",
    "smallint",
    "tinyint",
    "int2",
    "int4",
    "int8",
    "serial",
    "bigserial",
];
const DECIMAL_PHYSICAL_TYPES: &[&str] = &["decimal", "numeric", "number"];
/// The physical types that ODCS 3.0 declares as `object` because it has no logical type for them.
const OPAQUE_PHYSICAL_TYPES: &[&str] = &["uuid", "xml", "bytea", "blob", "binary"];

/// The `logicalTypeOptions` that equal a Rowgate constraint, and that constraint's key.
const RENAMED_OPTIONS: &[(&str, &str)] = &[
    ("minLength", "min_length"),
    ("maxLength", "max_length"),
    ("minItems", "min_length"),
    ("maxItems", "max_length"),
    ("pattern", "pattern"),
    ("multipleOf", "multiple_of"),
];

const SENSITIVE_CLASSIFICATIONS: &[&str] =
    &["restricted", "confidential", "sensitive", "secret", "pii"];

/// Parses the boolean under `key`, which defaults to false.
fn parse_flag(node: &Node, key: &str) -> Result<bool, ContractError> {
    node.get_non_null(key).map_or(Ok(false), Node::parse_bool)
}

fn get_lowercase_text(node: &Node, key: &str) -> String {
    node.get_non_null(key).and_then(|value| value.text().ok()).unwrap_or_default().to_lowercase()
}

/// Returns the name that the property has in the data.
fn get_physical_name(property: &Node) -> Result<&Node, ContractError> {
    property.get_non_null("physicalName").map_or_else(|| property.require("name"), Ok)
}

/// Returns the name of the Rowgate type, using `physicalType` where it refines `logicalType`.
fn resolve_type_name(property: &Node, options: &Node) -> Result<Option<String>, ContractError> {
    let logical_type = property
        .get_non_null("logicalType")
        .map(|node| node.parse_choice("logical type", LOGICAL_TYPES))
        .transpose()?;
    let format = options.get_non_null("format").map_or(Ok(""), Node::text)?;
    let Some(logical_type) = logical_type else { return Ok(None) };

    let physical_type = get_lowercase_text(property, "physicalType");
    let arguments_offset = physical_type.find(['(', '[', '<']).unwrap_or(physical_type.len());
    let (base_type, arguments) = physical_type.split_at(arguments_offset);
    let has_time_of_day = base_type.starts_with("timestamp")
        || base_type.starts_with("datetime")
        || format.contains(['H', 'h']);
    let base_type = base_type.trim();

    let type_name = match logical_type {
        // ODCS 3.0 uses `date` for dates, times and timestamps.
        "date" if base_type == "time" => "time",
        "date" if has_time_of_day => "timestamp",
        "object"
            if property.get_non_null("properties").is_none()
                && OPAQUE_PHYSICAL_TYPES.contains(&base_type) =>
        {
            return Ok(None);
        }
        "float" if DECIMAL_PHYSICAL_TYPES.contains(&base_type) && arguments.starts_with('(') => {
            return Ok(Some(format!("decimal{arguments}")));
        }
        "float" if INTEGER_PHYSICAL_TYPES.contains(&base_type) => "int",
        "int" if ["u64", "i128", "u128"].contains(&format) => "decimal(38,0)",
        other => other,
    };
    Ok(Some(type_name.to_owned()))
}

/// Adds the length of a physical type such as `varchar(20)`, unless a lower `max_length` is set.
fn apply_physical_length(property: &Node, entries: &mut Entries) {
    let Some(length) = parse_physical_length(&get_lowercase_text(property, "physicalType")) else {
        return;
    };
    entries.retain(|(key, limit)| {
        *key != "max_length" || !limit.parse_usize().is_ok_and(|limit| limit >= length)
    });
    if entries.iter().all(|(key, _)| *key != "max_length") {
        entries.push(("max_length", property.with_text(&length.to_string())));
    }
}

fn parse_physical_length(physical_type: &str) -> Option<usize> {
    let (base_type, arguments) = physical_type.split_once(['(', '['])?;
    if !base_type.contains("char") && base_type.trim() != "string" {
        return None;
    }
    arguments.split([')', ']', ' ']).next()?.parse().ok()
}

/// Returns the minimum and maximum of a numeric format such as `i32`, `u8` or `f32`.
fn compute_numeric_range(format: &str) -> Option<[String; 2]> {
    let (prefix, bit_count) = format.split_at_checked(1)?;
    let bit_count: u32 = bit_count.parse().ok().filter(|count| (8..=128).contains(count))?;
    match (prefix, bit_count) {
        ("f", 32) => Some([f32::MIN, f32::MAX].map(|bound| format!("{:e}", f64::from(bound)))),
        ("i", _) => {
            Some([i128::MIN, i128::MAX].map(|bound| (bound >> (128 - bit_count)).to_string()))
        }
        // 126 bits is the most that fits in the 38 digits of a decimal.
        ("u", _) => {
            Some([0, u128::MAX >> (128 - bit_count.min(126))].map(|bound| bound.to_string()))
        }
        _ => None,
    }
}

/// Returns whether the property's values have an offset, if its type or `format` determines that.
fn detect_offset(options: &Node, column: &Column) -> Result<Option<bool>, ContractError> {
    if let Some(pattern) = options.get_non_null("format") {
        // An offset produces two formats, with and without a colon.
        return Ok(Some(
            convert_to_strftime(pattern.text()?).is_ok_and(|formats| formats.len() > 1),
        ));
    }
    Ok((column.type_name.as_deref() == Some("time")).then_some(false))
}

impl Importer<'_> {
    /// Translates the `properties` of `object` to a `fields` mapping. `parent` is `None` at the top level.
    pub fn translate_properties(
        &mut self,
        object: &Node,
        parent: Option<&Column>,
    ) -> Result<Node, ContractError> {
        let properties = get_non_null_items(object, "properties");
        let primary_key = self.collect_primary_key(properties, parent)?;

        let mut fields = Vec::new();
        for property in properties {
            let logical_name = property.require("name")?;
            let physical_name = get_physical_name(property)?;
            let mut entries = self.translate_property(
                property,
                logical_name.text()?,
                physical_name.text()?,
                parent,
            )?;
            if logical_name.text()? != physical_name.text()? {
                entries.push(("aliases", logical_name.clone()));
            }
            let is_sole_key = primary_key.len() == 1 && parse_flag(property, "primaryKey")?;
            if parse_flag(property, "unique")? || is_sole_key {
                entries.push(("unique", property.with_text("true")));
            }
            fields.push((physical_name.text()?, physical_name.with_map(entries)));
        }

        if primary_key.len() > 1 {
            let names = primary_key.iter().map(|property| get_physical_name(property).cloned());
            let names = object.with_list(names.collect::<Result<_, _>>()?);
            self.rules.push(object.with_map([("unique", names)]));
        }
        Ok(object.with_map(fields))
    }

    /// Returns the properties that form the primary key, which only the top level can have.
    fn collect_primary_key<'n>(
        &mut self,
        properties: &'n [Node],
        parent: Option<&Column>,
    ) -> Result<Vec<&'n Node>, ContractError> {
        let mut primary_key = Vec::new();
        for property in properties {
            if !parse_flag(property, "primaryKey")? {
                continue;
            }
            if parent.is_none() {
                primary_key.push(property);
            } else {
                let name = self.build_constraint_name(parent, "primaryKey");
                let reason = "a primary key inside a nested object is ambiguous; use `unique`";
                self.report_unsupported(property, name, reason);
            }
        }
        Ok(primary_key)
    }

    /// Translates one property to the entries of a field declaration.
    fn translate_property(
        &mut self,
        property: &Node,
        logical_name: &str,
        physical_name: &str,
        parent: Option<&Column>,
    ) -> Result<Entries, ContractError> {
        property.validate_keys(&[ELEMENT_METADATA_KEYS, PROPERTY_KEYS].concat())?;
        let empty_options = property.with_map([]);
        let options = property.get_non_null("logicalTypeOptions").unwrap_or(&empty_options);

        let mut segments = parent.map(|parent| parent.segments.clone()).unwrap_or_default();
        segments.push(physical_name.to_owned());
        let column = Column {
            logical_path: match parent {
                Some(parent) => format!("{}.{logical_name}", parent.logical_path),
                None => logical_name.to_owned(),
            },
            segments,
            type_name: resolve_type_name(property, options)?,
            is_in_list: physical_name == "[]" || parent.is_some_and(|parent| parent.is_in_list),
        };
        self.columns.push(column.clone());

        let mut entries = Entries::new();
        if let Some(type_name) = &column.type_name {
            entries.push(("type", property.require("logicalType")?.with_text(type_name)));
        }
        if let Some(description) = property.get_non_null("description") {
            entries.push(("description", description.clone()));
        }
        if parse_flag(property, "required")? || parse_flag(property, "primaryKey")? {
            entries.push(("not_null", property.with_text("true")));
        }
        if SENSITIVE_CLASSIFICATIONS.contains(&&*get_lowercase_text(property, "classification")) {
            entries.push(("sensitive", property.with_text("true")));
        }
        self.translate_options(options, &column, &mut entries)?;
        if column.type_name.as_deref() == Some("string") {
            apply_physical_length(property, &mut entries);
        }

        if property.get_non_null("properties").is_some() {
            entries.push(("fields", self.translate_properties(property, Some(&column))?));
        }
        if let Some(items) = property.get_non_null("items") {
            let item_entries = self.translate_property(items, "items", "[]", Some(&column))?;
            entries.push(("items", items.with_map(item_entries)));
            if parse_flag(items, "unique")? {
                self.rules.push(items.with_map([
                    ("field", items.with_text(&format!("{}[]", column.field_path()))),
                    ("unique", property.with_text("true")),
                ]));
            }
        }

        self.translate_rules(property, Some(&column))?;
        Ok(entries)
    }

    /// Translates `logicalTypeOptions`, appending constraints to `entries`.
    fn translate_options(
        &mut self,
        options: &Node,
        column: &Column,
        entries: &mut Entries,
    ) -> Result<(), ContractError> {
        let is_temporal =
            matches!(column.type_name.as_deref(), Some("date" | "time" | "timestamp"));
        // In ODCS 3.0, `exclusiveMinimum` and `exclusiveMaximum` are booleans that modify `minimum` and `maximum`.
        let is_exclusive = |key| parse_flag(options, key).unwrap_or(false);

        let mut schema_keywords = Vec::new();
        for option in options.entries()? {
            let key = option.key.as_str();
            let value = &option.value;
            let name = self.build_constraint_name(Some(column), key);
            if value.is_null() || self.apply_waiver(&name) {
                continue;
            }

            match key {
                "minimum" if is_exclusive("exclusiveMinimum") => {
                    entries.push(("exclusive_min", value.clone()));
                }
                "maximum" if is_exclusive("exclusiveMaximum") => {
                    entries.push(("exclusive_max", value.clone()));
                }
                "minimum" => entries.push(("min", value.clone())),
                "maximum" => entries.push(("max", value.clone())),
                "exclusiveMinimum" | "exclusiveMaximum" if value.parse_bool().is_ok() => {}
                "exclusiveMinimum" => entries.push(("exclusive_min", value.clone())),
                "exclusiveMaximum" => entries.push(("exclusive_max", value.clone())),
                "uniqueItems" | "minProperties" | "maxProperties" | "required" => {
                    schema_keywords.push((key, value.clone()));
                }
                "format" if is_temporal => self.translate_date_pattern(value, name, entries)?,
                "format" => self.translate_format(value, column, name, entries)?,
                "defaultTimezone" => self.time_zones.push((name, value.clone())),
                "timezone" => {
                    if detect_offset(options, column)? != Some(value.parse_bool()?) {
                        let reason =
                            "the presence of an offset is checked only through a matching `format`";
                        self.report_unsupported(value, name, reason);
                    }
                }
                _ => match RENAMED_OPTIONS.iter().find(|(option_key, _)| *option_key == key) {
                    Some((_, constraint_key)) => entries.push((constraint_key, value.clone())),
                    None => {
                        self.report_unsupported(value, name, "unknown key in `logicalTypeOptions`")
                    }
                },
            }
        }

        if !schema_keywords.is_empty() {
            entries.push(("schema", options.with_map(schema_keywords)));
        }
        Ok(())
    }

    fn translate_date_pattern(
        &mut self,
        pattern: &Node,
        constraint_name: String,
        entries: &mut Entries,
    ) -> Result<(), ContractError> {
        match convert_to_strftime(pattern.text()?) {
            Ok(formats) => {
                let formats = formats.iter().map(|format| pattern.with_text(format)).collect();
                entries.push(("format", pattern.with_list(formats)));
            }
            Err(letters) => {
                let reason = format!("the pattern's `{letters}` has no strftime equivalent");
                self.report_unsupported(pattern, constraint_name, reason);
            }
        }
        Ok(())
    }

    /// Translates the `format` of a number or a string.
    fn translate_format(
        &mut self,
        format: &Node,
        column: &Column,
        constraint_name: String,
        entries: &mut Entries,
    ) -> Result<(), ContractError> {
        let format_name = format.text()?;
        // These formats do not restrict the values of the field's type.
        if ["i64", "f64", "i128", "password"].contains(&format_name) {
            return Ok(());
        }

        if let Some([min, max]) = compute_numeric_range(format_name) {
            self.rules.push(format.with_map([
                ("name", format.with_text(&constraint_name)),
                ("field", format.with_text(&column.field_path())),
                ("min", format.with_text(&min)),
                ("max", format.with_text(&max)),
            ]));
        } else if StringFormat::from_name(format_name).is_some() {
            entries.push(("format", format.clone()));
        } else {
            let reason = format!("the format `{format_name}` is unknown");
            self.report_unsupported(format, constraint_name, reason);
        }
        Ok(())
    }
}
