//! Generates field types, records and `read` options, and the producer's CSV that holds them.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone)]
pub enum FieldType {
    String,
    Int,
    Float,
    Decimal { precision: usize, scale: usize },
    Bool,
    Date,
    Time,
    Timestamp,
    Object(Vec<FieldType>),
    List(Box<FieldType>),
}

const TEXT: &str = "([a-c ,;|\"'\\\\\n\r\t=+@%é日🙂\u{1}\u{a0}-]|_x0041_|007|1\\.250|null){0,5}";
const DATE: &str = "(1[0-9]{3}|20[0-9]{2}|9998)-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])";
const TIME: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,6})?";

fn generate_text(pattern: &str) -> BoxedStrategy<String> {
    proptest::string::string_regex(pattern).unwrap().boxed()
}

fn parse_number(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

fn generate_scalar_types() -> impl Strategy<Value = Vec<FieldType>> {
    let decimal = (2..=38usize).prop_flat_map(|precision| (Just(precision), 0..precision.min(20)));
    decimal.prop_map(|(precision, scale)| {
        vec![
            FieldType::String,
            FieldType::Int,
            FieldType::Float,
            FieldType::Decimal { precision, scale },
            FieldType::Bool,
            FieldType::Date,
            FieldType::Time,
            FieldType::Timestamp,
        ]
    })
}

/// Every scalar type, an object of all of them, and two nested types.
fn generate_types() -> impl Strategy<Value = Vec<FieldType>> {
    let scalar = generate_scalar_types().prop_flat_map(select);
    let nested = scalar.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 1..3).prop_map(FieldType::Object),
            inner.prop_map(|item| FieldType::List(Box::new(item))),
        ]
    });
    (generate_scalar_types(), vec(nested, 2)).prop_map(|(scalars, nested)| {
        let lists = nested.into_iter().map(|item| FieldType::List(Box::new(item))).collect();
        [scalars.clone(), vec![FieldType::Object(scalars)], lists].concat()
    })
}

fn build_members(values: Vec<Value>) -> Map<String, Value> {
    values.into_iter().enumerate().map(|(index, value)| (format!("f{index}"), value)).collect()
}

impl FieldType {
    fn generate_value(&self) -> BoxedStrategy<Value> {
        let present = match self {
            Self::String => TEXT.prop_map(Value::from).boxed(),
            Self::Int => {
                prop_oneof![any::<i64>(), -2000..2000i64, select(&[i64::MIN, i64::MAX][..])]
                    .prop_map(Value::from)
                    .boxed()
            }
            Self::Float => prop_oneof![
                prop::num::f64::NORMAL.prop_map(Value::from),
                "-?[1-9][0-9]{0,2}\\.[0-9]{3}".prop_map(parse_number),
            ]
            .boxed(),
            Self::Decimal { precision, scale } => {
                let fraction =
                    if *scale == 0 { String::new() } else { format!("\\.[0-9]{{{scale}}}") };
                let integer_part = format!("(0|-?[1-9][0-9]{{0,{}}})", precision - scale - 1);
                generate_text(&(integer_part + &fraction)).prop_map(parse_number).boxed()
            }
            Self::Bool => any::<bool>().prop_map(Value::from).boxed(),
            Self::Date => DATE.prop_map(Value::from).boxed(),
            Self::Time => TIME.prop_map(Value::from).boxed(),
            Self::Timestamp => generate_text(&format!("{DATE}T{TIME}(Z|\\+05:30|-08:00)"))
                .prop_map(Value::from)
                .boxed(),
            Self::Object(members) => {
                let values: Vec<_> = members.iter().map(Self::generate_value).collect();
                values.prop_map(|values| Value::Object(build_members(values))).boxed()
            }
            Self::List(item) => vec(item.generate_value(), 0..3).prop_map(Value::from).boxed(),
        };
        prop_oneof![1 => Just(Value::Null), 6 => present].boxed()
    }

    /// Returns the field declaration for a contract.
    fn to_field(&self) -> Value {
        match self {
            Self::Decimal { precision, scale } => {
                json!({"type": format!("decimal({precision},{scale})")})
            }
            Self::Object(members) => {
                let fields = build_members(members.iter().map(Self::to_field).collect());
                json!({"type": "object", "fields": fields})
            }
            Self::List(item) => json!({"type": "list", "items": item.to_field()}),
            scalar => json!({"type": format!("{scalar:?}").to_lowercase()}),
        }
    }

    /// Returns the canonical JSON form of `value` for this type.
    pub fn normalize(&self, value: &Value) -> Value {
        match (self, value) {
            (Self::Float, Value::Number(number)) => number.as_f64().into(),
            (Self::Decimal { .. }, Value::Number(number)) if number.as_str().contains('.') => {
                number.as_str().trim_end_matches('0').trim_end_matches('.').into()
            }
            (Self::Decimal { .. }, Value::Number(number)) => number.as_str().into(),
            (Self::Time, Value::String(text)) => {
                text.parse::<jiff::civil::Time>().unwrap().to_string().into()
            }
            (Self::Timestamp, Value::String(text)) => {
                // Text without an offset is in the contract's zone, which is UTC.
                let with_offset = |_| format!("{text}Z").parse();
                text.parse::<jiff::Timestamp>().or_else(with_offset).unwrap().to_string().into()
            }
            (Self::Object(members), Value::Object(_)) => {
                let normalize =
                    |(index, member): (usize, &Self)| member.normalize(&value[format!("f{index}")]);
                build_members(members.iter().enumerate().map(normalize).collect()).into()
            }
            (Self::List(item), Value::Array(items)) => {
                items.iter().map(|value| item.normalize(value)).collect()
            }
            _ => value.clone(),
        }
    }
}

/// The CSV dialect and value formats of the generated source file.
#[derive(Debug, Clone)]
pub struct Producer {
    delimiter: char,
    quote: char,
    is_utf16: bool,
    skipped_row_count: usize,
    has_header: bool,
    has_trailer: bool,
    has_decimal_comma: bool,
    has_day_first_dates: bool,
    has_padding: bool,
    null_text: &'static str,
    coerce: bool,
}

fn generate_producer() -> impl Strategy<Value = Producer> {
    let punctuation = (select(&[',', ';', '|', '\t'][..]), select(&['"', '\''][..]));
    (punctuation, 0..3usize, select(&["", "NA"][..]), any::<[bool; 7]>()).prop_map(
        |((delimiter, quote), skipped_row_count, null_text, flags)| Producer {
            delimiter,
            quote,
            skipped_row_count,
            null_text,
            is_utf16: flags[0],
            has_header: flags[1],
            has_trailer: flags[2],
            has_decimal_comma: flags[3],
            has_day_first_dates: flags[4],
            has_padding: flags[5] && flags[6],
            coerce: flags[6],
        },
    )
}

impl Producer {
    fn format_cell(&self, field_type: &FieldType, value: &Value) -> String {
        let text = match (field_type, value) {
            (_, Value::Null) => return self.null_text.to_owned(),
            (FieldType::Date, Value::String(date)) if self.has_day_first_dates => {
                date.rsplit('-').collect::<Vec<_>>().join("/")
            }
            (_, Value::String(text)) => text.clone(),
            (_, Value::Number(number)) if self.has_decimal_comma => {
                localize_number(number.as_str())
            }
            _ => value.to_string(),
        };
        let is_plain = |c: char| c.is_alphanumeric() || "-+.:/".contains(c);
        if text.is_empty() || !text.chars().all(is_plain) {
            let quote = self.quote.to_string();
            return format!("{quote}{}{quote}", text.replace(&quote, &quote.repeat(2)));
        }

        if self.has_padding { format!(" {text} ") } else { text }
    }
}

/// Formats `1234.5` as `1.234,5`.
fn localize_number(number: &str) -> String {
    let (integer_part, rest) = number.split_at(number.find(['.', 'e']).unwrap_or(number.len()));
    let mut grouped = integer_part.to_owned();
    let digit_count = integer_part.trim_start_matches('-').len();

    for from_end in (3..digit_count).step_by(3) {
        grouped.insert(integer_part.len() - from_end, '.');
    }

    grouped + &rest.replace('.', ",")
}

#[derive(Debug, Clone)]
pub struct DataSet {
    pub types: Vec<FieldType>,
    pub rows: Vec<Vec<Value>>,
    pub producer: Producer,
}

pub fn generate_data_set() -> impl Strategy<Value = DataSet> {
    (generate_types(), generate_producer()).prop_flat_map(|(types, producer)| {
        let row: Vec<_> = types.iter().map(FieldType::generate_value).collect();
        vec(row, 8..24).prop_map(move |rows| DataSet {
            types: types.clone(),
            rows,
            producer: producer.clone(),
        })
    })
}

impl DataSet {
    fn list_column_names(&self) -> Vec<String> {
        let names = (0..self.types.len()).map(|index| format!("f{index}"));
        std::iter::once("id".to_owned()).chain(names).collect()
    }

    /// Builds a contract with only the field types, for reading the clean records.
    pub fn build_plain_contract(&self) -> Value {
        let mut fields = Map::from_iter([("id".to_owned(), json!({"type": "int"}))]);
        fields.extend(build_members(self.types.iter().map(FieldType::to_field).collect()));
        json!({"fields": fields})
    }

    /// Builds the contract for the generated source file.
    pub fn build_contract(&self) -> Value {
        let producer = &self.producer;
        let mut contract = self.build_plain_contract();
        contract["coerce"] = producer.coerce.into();
        contract["read"] = json!({
            "delimiter": producer.delimiter,
            "quote": producer.quote,
            "skip_rows": producer.skipped_row_count,
        });

        let read = &mut contract["read"];
        if producer.is_utf16 {
            read["encoding"] = "utf-16le".into();
        }

        if !producer.has_header {
            read["columns"] = self.list_column_names().into();
        }

        if producer.has_trailer {
            read["trailer"] = json!({"match": "^END", "count": 2});
        }

        if producer.has_decimal_comma {
            read["decimal"] = ",".into();
            read["thousands"] = ".".into();
        }

        if !producer.null_text.is_empty() {
            read["null_values"] = json!([producer.null_text]);
        }

        for (index, field_type) in self.types.iter().enumerate() {
            if producer.has_day_first_dates && matches!(field_type, FieldType::Date) {
                contract["fields"][format!("f{index}")]["format"] = "%d/%m/%Y".into();
            }
        }

        contract
    }

    /// Formats the source file, with a blank line after every fifth record.
    pub fn format_csv(&self) -> Vec<u8> {
        let producer = &self.producer;
        let delimiter = producer.delimiter.to_string();
        let mut lines = vec!["Nightly export".to_owned(); producer.skipped_row_count];
        if producer.has_header {
            lines.push(self.list_column_names().join(&delimiter));
        }

        for (id, row) in self.rows.iter().enumerate() {
            let cells = self.types.iter().zip(row).map(|(t, value)| producer.format_cell(t, value));
            lines.push(format!("{id}{delimiter}{}", cells.collect::<Vec<_>>().join(&delimiter)));
            if id % 5 == 4 {
                lines.push(String::new());
            }
        }

        if producer.has_trailer {
            lines.push(format!("END{delimiter}{}", self.rows.len()));
        }

        let text = lines.join("\r\n") + "\r\n";
        if producer.is_utf16 {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}
