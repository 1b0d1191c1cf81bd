//! Applies the checks of [`TypeFamily::format_losslessly`] to the scalars inside arrays, ranges,
//! domains and composite values.

use std::collections::{BTreeMap, BTreeSet};

use rowgate_core::{
    json::{Lexer, for_each_member},
    types::{Tag, Value, Zone, temporal},
};
use tokio_postgres::{
    Client,
    types::{Kind, Type},
};

use super::{
    literals::{LiteralResult, MALFORMED, quote_element, rewrite_array, rewrite_fields},
    run_request,
    types::{MAX_TIME_PRECISION, NO_MODIFIER, get_type_family},
};
use crate::{
    database::{Alteration, TypeFamily, count_fraction_digits},
    error::Result,
};

const DOMAIN_MODIFIER_QUERY: &str = "select typtypmod from pg_type where oid = $1";

const FIELD_MODIFIERS_QUERY: &str = "
    select atttypmod from pg_attribute join pg_type t on attrelid = typrelid
    where t.oid = $1 and attnum > 0 and not attisdropped order by attnum";

/// A column type, with the precision of every scalar in it.
pub enum ValueType {
    Scalar(TypeFamily),
    /// `timetz`
    ZonedTime {
        precision: usize,
    },
    /// An `interval`, whose `modifier` encodes its fields and its precision.
    Interval {
        modifier: i32,
    },
    Array(Box<Self>),
    /// A range or a multirange.
    Range(Box<Self>),
    Composite(Vec<(String, Self)>),
}

impl ValueType {
    /// Resolves `sql_type` with its type `modifier`, and queries the modifiers of nested types.
    pub fn resolve(client: &Client, sql_type: &Type, modifier: i32) -> Result<Self> {
        let query_modifiers = |query: &str| -> Result<Vec<i32>> {
            let rows = run_request(client.query(query, &[&sql_type.oid()]))?;
            Ok(rows.iter().map(|row| row.get(0)).collect())
        };
        let value_type = match sql_type.kind() {
            Kind::Array(element_type) => {
                Self::Array(Box::new(Self::resolve(client, element_type, modifier)?))
            }
            Kind::Range(bound_type) | Kind::Multirange(bound_type) => {
                Self::Range(Box::new(Self::resolve(client, bound_type, NO_MODIFIER)?))
            }
            Kind::Domain(base_type) => {
                let modifier = query_modifiers(DOMAIN_MODIFIER_QUERY)?.pop().unwrap_or(NO_MODIFIER);
                Self::resolve(client, base_type, modifier)?
            }
            Kind::Composite(fields) => {
                let mut field_types = Vec::new();
                for (field, modifier) in fields.iter().zip(query_modifiers(FIELD_MODIFIERS_QUERY)?)
                {
                    let field_type = Self::resolve(client, field.type_(), modifier)?;
                    field_types.push((field.name().to_owned(), field_type));
                }
                Self::Composite(field_types)
            }
            _ if *sql_type == Type::TIMETZ => {
                let precision = u32::try_from(modifier).unwrap_or(MAX_TIME_PRECISION);
                Self::ZonedTime { precision: precision as usize }
            }
            _ if *sql_type == Type::INTERVAL => Self::Interval { modifier },
            _ => Self::Scalar(get_type_family(sql_type, modifier)),
        };
        Ok(value_type)
    }
}

/// Encodes the values of one column as literals that do not depend on the session's settings.
pub struct LiteralEncoder<'a> {
    zone: &'a Zone,
    /// The interval literals that [`Self::has_rounded_interval`] checks, by type modifier.
    intervals: BTreeMap<i32, BTreeSet<String>>,
}

impl<'a> LiteralEncoder<'a> {
    /// `zone` is the time zone of timestamps without an offset.
    pub fn new(zone: &'a Zone) -> Self {
        Self { zone, intervals: BTreeMap::new() }
    }

    /// Encodes the non-null `value`, which is a PostgreSQL literal or JSON, as `value_type`.
    pub fn encode_value(&mut self, value_type: &ValueType, value: Value<'_>) -> LiteralResult {
        match value_type {
            ValueType::Scalar(family) => {
                let mut literal = family.format_losslessly(value, false, self.zone)?.into_owned();
                literal += get_offset_suffix(*family, &literal);
                Ok(literal)
            }
            ValueType::ZonedTime { precision } => encode_zoned_time(value.text, *precision),
            ValueType::Interval { modifier } => self.encode_interval(value.text, *modifier),
            ValueType::Array(element_type) if value.tag == Tag::List => {
                self.encode_json_array(element_type, value.text)
            }
            // Such an element type has no checks, and may use a delimiter other than the comma.
            ValueType::Array(element_type)
                if matches!(**element_type, ValueType::Scalar(TypeFamily::Other)) =>
            {
                Ok(value.text.to_owned())
            }
            ValueType::Array(element_type) => {
                rewrite_array(value.text, |text| self.encode_element(element_type, text))
            }
            ValueType::Range(bound_type) => {
                rewrite_fields(value.text, ")]", |_, text| self.encode_element(bound_type, text))
            }
            ValueType::Composite(fields) if value.tag == Tag::Object => {
                self.encode_json_object(fields, value.text)
            }
            ValueType::Composite(fields) => rewrite_fields(value.text, ")", |index, text| {
                let (_, field_type) = fields.get(index).ok_or(MALFORMED)?;
                self.encode_element(field_type, text)
            }),
        }
    }

    fn encode_interval(&mut self, text: &str, modifier: i32) -> LiteralResult {
        if count_fraction_digits(text) > MAX_TIME_PRECISION as usize {
            return Err(Alteration::Round);
        }
        if modifier >= 0 {
            self.intervals.entry(modifier).or_default().insert(text.to_owned());
        }
        Ok(text.to_owned())
    }

    /// Encodes an element of a PostgreSQL literal. The server ignores spaces around a date or a time.
    fn encode_element(&mut self, value_type: &ValueType, text: &str) -> LiteralResult {
        let text = match value_type {
            ValueType::Scalar(
                TypeFamily::Date | TypeFamily::Time { .. } | TypeFamily::Timestamp { .. },
            )
            | ValueType::ZonedTime { .. } => text.trim_ascii(),
            _ => text,
        };
        self.encode_value(value_type, Value::new(Tag::Bare, text))
    }

    fn encode_json_array(&mut self, element_type: &ValueType, json: &str) -> LiteralResult {
        let mut lexer = Lexer::new(json);
        let mut cells = Vec::new();
        lexer.read_items(0..json.len(), &mut cells).map_err(|_| MALFORMED)?;

        // Unless the element type can represent a list itself, a nested list is another dimension.
        let element_holds_list =
            matches!(element_type, ValueType::Scalar(TypeFamily::Json) | ValueType::Array(_));
        let mut elements = Vec::new();
        for cell in cells {
            let item = lexer.scratch.get_value(cell, json);
            elements.push(match item.tag {
                Tag::Null => "NULL".to_owned(),
                Tag::List if !element_holds_list => {
                    self.encode_json_array(element_type, item.text)?
                }
                _ => quote_element(&self.encode_value(element_type, item)?),
            });
        }
        Ok(format!("{{{}}}", elements.join(",")))
    }

    fn encode_json_object(&mut self, fields: &[(String, ValueType)], json: &str) -> LiteralResult {
        let mut members = Vec::new();
        for_each_member(json, |name, value| {
            members.push((name.to_owned(), value.tag, value.text.to_owned()));
        })
        .map_err(|_| MALFORMED)?;

        // An empty field of a composite literal is null.
        let mut literals = vec![String::new(); fields.len()];
        for (name, tag, text) in members {
            let index = fields
                .iter()
                .position(|(field_name, _)| *field_name == name)
                .ok_or(Alteration::Truncate)?;
            if !tag.is_absent() {
                let literal = self.encode_value(&fields[index].1, Value::new(tag, &text))?;
                literals[index] = quote_element(&literal);
            }
        }
        Ok(format!("({})", literals.join(",")))
    }

    /// Whether a type modifier changes any interval encoded so far. Only the server has the interval
    /// grammar, so it parses each literal with and without the modifier.
    pub fn has_rounded_interval(&self, client: &Client) -> Result<bool> {
        let query = "select exists (select from unnest($1::text[]) as literal
            where interval_in(literal::cstring, 0, $2)::text <> literal::interval::text)";
        for (modifier, literals) in &self.intervals {
            let literals = Vec::from_iter(literals);
            if run_request(client.query_one(query, &[&literals, modifier]))?.get(0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the UTC offset to append to `literal`. [`TypeFamily::format_losslessly`] formats an
/// instant in UTC without one, which the server would read in the session's time zone.
pub fn get_offset_suffix(family: TypeFamily, literal: &str) -> &'static str {
    match family {
        TypeFamily::Timestamp { has_time_zone: true, .. } if !literal.ends_with("infinity") => {
            "+00"
        }
        _ => "",
    }
}

/// Rejects a time without an offset, to which the server would add the session's current offset.
fn encode_zoned_time(text: &str, precision: usize) -> LiteralResult {
    let mut normalized = String::new();
    temporal::normalize_time(text, &mut normalized);
    if count_fraction_digits(&normalized) > precision {
        return Err(Alteration::Round);
    }
    match temporal::parse_time(normalized.as_bytes()) {
        Ok((_, offset)) if temporal::parse_offset(offset).is_some() => Ok(normalized),
        _ => Err(MALFORMED),
    }
}
