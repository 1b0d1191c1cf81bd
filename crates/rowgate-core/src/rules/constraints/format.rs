//! `format` on a string: JSON Schema's string formats, and ISO code lists.

use datafusion_expr::lit;
use foldhash::HashSet;
use serde_json::{Value, json};

use super::{ConstraintContext, ConstraintDefinition, iso_codes};
use crate::{
    contract::{Node, schema::KeyDefinition},
    diagnostics::ContractError,
    rules::{
        Assertion, ConstraintChange, RuleCheck, SqlForm,
        compatibility::{ConstraintSet, compare_signatures, format_json_signature},
        sql_form::SqlColumn,
    },
    types::LogicalType,
};

/// Requires text to have a named format.
pub struct Format(StringFormat);

impl ConstraintDefinition for Format {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "format",
        summary: "On a string: the name of the format that the text must have.",
        details: "The formats are `email`, `uuid`, `uri`, `hostname`, `ipv4` and `ipv6`, as in JSON \
            Schema, and the upper-case ISO codes `country`, `country_alpha3` and `currency`.",
        value_schema: || json!({"type": "string", "examples": StringFormat::NAMES.map(|(name, _)| name)}),
        example: "fields:\n  email: {type: string, format: email}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        if !matches!(context.field.logical_type(), LogicalType::String | LogicalType::Any) {
            return Err(context.build_type_error("strings, and to dates and times under `fields`"));
        }
        Ok(Some(Self(context.node.parse_choice("format", &StringFormat::NAMES)?)))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let validator = FormatValidator::new(self.0);
        Ok(context.build_value_check(&format!("not {}", self.0.description()), move |values| {
            let mut is_valid = validator.build_predicate();
            values.test_values(|value| value.tag.is_textual() && is_valid(value.text))
        }))
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        if column.field.logical_type() == LogicalType::Any {
            return SqlForm::UNTYPED;
        }
        match self.0.codes() {
            Some(codes) => SqlForm::Exact(column.expr().in_list(codes.map(lit).collect(), false)),
            None => {
                SqlForm::Unsupported("the format is defined by a parser that SQL does not have")
            }
        }
    }

    fn to_assertion(&self) -> Assertion {
        Assertion::Format(self.0)
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        compare_signatures(old, new)
    }
}

/// A named string format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StringFormat {
    /// An email address.
    Email,
    /// A hyphenated UUID.
    Uuid,
    /// An absolute URI.
    Uri,
    /// A DNS host name.
    Hostname,
    /// An IPv4 address.
    Ipv4,
    /// An IPv6 address.
    Ipv6,
    /// An ISO 3166-1 alpha-2 country code.
    Country,
    /// An ISO 3166-1 alpha-3 country code.
    CountryAlpha3,
    /// An ISO 4217 currency code.
    Currency,
}

impl StringFormat {
    /// The name of each variant, in declaration order.
    const NAMES: [(&str, Self); 9] = [
        ("email", Self::Email),
        ("uuid", Self::Uuid),
        ("uri", Self::Uri),
        ("hostname", Self::Hostname),
        ("ipv4", Self::Ipv4),
        ("ipv6", Self::Ipv6),
        ("country", Self::Country),
        ("country_alpha3", Self::CountryAlpha3),
        ("currency", Self::Currency),
    ];

    /// Returns the format that contracts call `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(candidate, _)| *candidate == name).map(|(_, format)| *format)
    }

    /// Returns the name used in contracts.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Returns the noun phrase used in failure reasons.
    fn description(self) -> &'static str {
        match self {
            Self::Email => "an email address",
            Self::Uuid => "a UUID",
            Self::Uri => "a URI",
            Self::Hostname => "a host name",
            Self::Ipv4 => "an IPv4 address",
            Self::Ipv6 => "an IPv6 address",
            Self::Country => "a two-letter ISO country code",
            Self::CountryAlpha3 => "a three-letter ISO country code",
            Self::Currency => "an ISO currency code",
        }
    }

    /// Returns the valid values, if the format is a code list.
    fn codes(self) -> Option<impl Iterator<Item = &'static str>> {
        let codes = match self {
            Self::Country => iso_codes::COUNTRIES,
            Self::CountryAlpha3 => iso_codes::COUNTRIES_ALPHA3,
            Self::Currency => iso_codes::CURRENCIES,
            Self::Email | Self::Uuid | Self::Uri | Self::Hostname | Self::Ipv4 | Self::Ipv6 => {
                return None;
            }
        };
        Some(codes.split(' '))
    }
}

/// Validates text against a [`StringFormat`].
pub enum FormatValidator {
    /// Looks the text up in a code list.
    Codes(HashSet<&'static str>),
    /// Runs the `jsonschema` validator.
    Schema(jsonschema::Validator),
    /// Accepts simple addresses on a fast path, and runs the `jsonschema` validator on the rest.
    Email(jsonschema::Validator),
}

impl FormatValidator {
    /// Creates the validator for `format`.
    pub fn new(format: StringFormat) -> Self {
        if let Some(codes) = format.codes() {
            return Self::Codes(codes.collect());
        }

        let validator = jsonschema::options()
            .should_validate_formats(true)
            .build(&json!({"format": format.name()}))
            .expect("a schema with only a standard format is valid");
        if format == StringFormat::Email { Self::Email(validator) } else { Self::Schema(validator) }
    }

    /// Creates the validator for the format that contracts call `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        StringFormat::from_name(name).map(Self::new)
    }

    /// Returns whether `text` has the format.
    pub fn is_valid(&self, text: &str) -> bool {
        self.build_predicate()(text)
    }

    /// Returns [`Self::is_valid`] as a closure that reuses its buffer between calls.
    fn build_predicate(&self) -> impl FnMut(&str) -> bool {
        let mut instance = Value::from("");
        move |text| match self {
            Self::Codes(codes) => codes.contains(text),
            Self::Email(_) if is_simple_email(text.as_bytes()) => true,
            Self::Schema(validator) | Self::Email(validator) => {
                if let Value::String(buffer) = &mut instance {
                    text.clone_into(buffer);
                }
                validator.is_valid(&instance)
            }
        }
    }
}

/// Returns whether `text` is alphanumeric runs joined by single separators, one of which is `@`.
///
/// Most addresses have this form, and the full validator takes ten times as long.
fn is_simple_email(text: &[u8]) -> bool {
    // Up to this length, neither the local part nor a domain label can exceed its limit.
    if text.len() > 64 {
        return false;
    }

    let mut follows_alphanumeric = false;
    let mut is_in_domain = false;
    for byte in text {
        let is_alphanumeric = byte.is_ascii_alphanumeric();
        if !is_alphanumeric {
            let is_separator = matches!(byte, b'.' | b'-')
                || (!is_in_domain && matches!(byte, b'@' | b'_' | b'+'));
            if !(follows_alphanumeric && is_separator) {
                return false;
            }
        }
        follows_alphanumeric = is_alphanumeric;
        is_in_domain |= *byte == b'@';
    }
    follows_alphanumeric && is_in_domain
}
