//! Serializes Python values as JSON.

use base64::prelude::*;
use pyo3::{
    intern,
    prelude::*,
    types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple},
};
use rowgate_core::{
    Field, Fields,
    json::write_string,
    limits,
    types::{LogicalType, number::is_json_number, temporal},
};

use super::get_classes;

/// Finds the contract field of a value. It is lazy, because only temporal and non-JSON values need it.
type FieldLookup<'a, 'f> = &'a dyn Fn() -> Option<&'f Field>;

pub struct JsonWriter<'a> {
    fields: &'a Fields,
    out: &'a mut Vec<u8>,
    is_too_deep: bool,
}

impl<'a> JsonWriter<'a> {
    pub fn new(fields: &'a Fields, out: &'a mut Vec<u8>) -> Self {
        Self { fields, out, is_too_deep: false }
    }

    /// Writes `record` as one line of JSON Lines.
    pub fn write_record(&mut self, record: &Bound<'_, PyAny>) -> PyResult<()> {
        self.write_value(record, &|| None, 0)?;
        self.out.push(b'\n');
        Ok(())
    }

    /// Writes `value` as the value of the top-level field `name`.
    pub fn write_field(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let fields = self.fields;
        self.write_value(
            value,
            &|| Some(&fields[*fields.top_level().get(fields.names().find_field(name)?.1)?]),
            1,
        )
    }

    fn write_value(
        &mut self,
        value: &Bound<'_, PyAny>,
        find_field: FieldLookup<'_, 'a>,
        depth: usize,
    ) -> PyResult<()> {
        if let Ok(text) = value.cast_exact::<PyString>() {
            return self.write_python_string(text, find_field);
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(int) => self.write_raw(itoa::Buffer::new().format(int)),
                Err(_) => self.write_number(value, find_field)?,
            }
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            self.write_float(float.value(), find_field);
        } else if value.is_none() {
            self.write_raw("null");
        } else if let Ok(boolean) = value.cast_exact::<PyBool>() {
            self.write_raw(if boolean.is_true() { "true" } else { "false" });
        } else if depth > limits::MAX_NESTING_DEPTH || self.is_too_deep {
            // The record may be cyclic. Its depth already exceeds the limit, so the engine will reject it.
            self.is_too_deep = true;
            self.write_raw("[]");
        } else if let Ok(dict) = value.cast::<PyDict>() {
            self.write_object(dict.iter(), find_field, depth)?;
        } else if let Ok(list) = value.cast::<PyList>() {
            self.write_list(list.iter(), find_field, depth)?;
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.write_list(tuple.iter(), find_field, depth)?;
        } else {
            self.write_other_value(value, find_field, depth)?;
        }
        Ok(())
    }

    fn write_raw(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn write_python_string(
        &mut self,
        text: &Bound<'_, PyString>,
        find_field: FieldLookup<'_, 'a>,
    ) -> PyResult<()> {
        match text.to_str() {
            Ok(text) => write_string(self.out, text),
            Err(_) => self.write_unsupported_value(text.repr()?.to_str()?, find_field),
        }
        Ok(())
    }

    fn write_float(&mut self, float: f64, find_field: FieldLookup<'_, 'a>) {
        match (float.is_finite(), zmij::Buffer::new().format(float)) {
            (true, digits) => self.write_raw(digits),
            // An untyped field accepts any value, so NaN becomes null in order to fail `required`.
            _ if float.is_nan()
                && find_field().is_some_and(|field| field.logical_type() == LogicalType::Any) =>
            {
                self.write_raw("null")
            }
            (false, text) => self.write_unsupported_value(text, find_field),
        }
    }

    fn write_number(
        &mut self,
        number: &Bound<'_, PyAny>,
        find_field: FieldLookup<'_, 'a>,
    ) -> PyResult<()> {
        // `str` raises for an int that exceeds `sys.get_int_max_str_digits()`.
        let digits =
            number.str().map_or_else(|error| error.to_string(), |digits| digits.to_string());
        if is_json_number(digits.as_bytes()) {
            self.write_raw(&digits)
        } else {
            self.write_unsupported_value(&digits, find_field)
        }
        Ok(())
    }

    fn write_object<'py>(
        &mut self,
        members: impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>,
        find_field: FieldLookup<'_, 'a>,
        depth: usize,
    ) -> PyResult<()> {
        let fields = self.fields;
        self.out.push(b'{');
        for (index, (key, value)) in members.enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            let key = key.cast_into::<PyString>().or_else(|other| other.into_inner().str())?;
            let name = key.to_string_lossy();
            write_string(self.out, &name);
            self.out.push(b':');
            let find_child = || {
                let (names, ids) = match depth {
                    0 => (&**fields.names(), fields.top_level()),
                    _ => find_field().map(|object| (&object.names, &object.children[..]))?,
                };
                Some(&fields[*ids.get(names.find_field(&name)?.1)?])
            };
            self.write_value(&value, &find_child, depth + 1)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn write_list<'py>(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        find_field: FieldLookup<'_, 'a>,
        depth: usize,
    ) -> PyResult<()> {
        let fields = self.fields;
        let find_child = || {
            Some(
                &fields[*find_field()
                    .filter(|list| list.logical_type() == LogicalType::List)?
                    .children
                    .first()?],
            )
        };
        self.out.push(b'[');
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            self.write_value(&item, &find_child, depth + 1)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn write_other_value(
        &mut self,
        value: &Bound<'_, PyAny>,
        find_field: FieldLookup<'_, 'a>,
        depth: usize,
    ) -> PyResult<()> {
        let py = value.py();
        let classes = get_classes(py)?;
        let is_instance = |class: &Py<_>| value.is_instance(class.bind(py));
        if matches!(value.get_type().name()?.to_str()?, "NaTType" | "NAType") {
            self.write_raw("null");
            Ok(())
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            self.write_unsupported_value(&BASE64_STANDARD.encode(bytes.as_bytes()), find_field);
            Ok(())
        } else if is_instance(classes.date.as_any())? || is_instance(classes.time.as_any())? {
            self.write_temporal(value, find_field)
        } else if is_instance(classes.decimal.as_any())? {
            self.write_number(value, find_field)
        } else if is_instance(classes.uuid.as_any())? {
            self.write_python_string(&value.str()?, find_field)
        } else if is_instance(classes.enumeration.as_any())? {
            self.write_value(&value.getattr("value")?, find_field, depth + 1)
        } else if let Ok(text) = value.cast::<PyString>() {
            self.write_python_string(text, find_field)
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.write_float(float.value(), find_field);
            Ok(())
        } else if value.is_instance_of::<PyInt>() {
            self.write_value(&value.call_method0("__int__")?, find_field, depth + 1)
        } else if is_instance(&classes.mapping)? {
            let members = value
                .cast::<PyMapping>()?
                .items()?
                .extract::<Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)>>()?;
            self.write_object(members.into_iter(), find_field, depth)
        } else if let Some(builtin) = convert_to_builtin(value)? {
            self.write_value(&builtin, find_field, depth + 1)
        } else {
            self.write_unsupported_value(&value.repr()?.to_string_lossy(), find_field);
            Ok(())
        }
    }

    /// Writes a date or a time in the first lossless `format` of its field, or else as ISO 8601.
    fn write_temporal(
        &mut self,
        value: &Bound<'_, PyAny>,
        find_field: FieldLookup<'_, 'a>,
    ) -> PyResult<()> {
        let iso_text =
            value.call_method0(intern!(value.py(), "isoformat"))?.cast_into::<PyString>()?;
        let iso_text = iso_text.to_str()?;
        let formatted = find_field().and_then(|field| format_losslessly(value, iso_text, field));
        write_string(self.out, formatted.as_deref().unwrap_or(iso_text));
        Ok(())
    }

    /// Writes `text` for a value that JSON cannot represent, in a form that fails the field's type.
    fn write_unsupported_value(&mut self, text: &str, find_field: FieldLookup<'_, 'a>) {
        let is_scalar = find_field().is_some_and(|field| {
            field.logical_type() != LogicalType::Any && !field.logical_type().is_nested()
        });
        if is_scalar {
            self.out.push(b'[');
            write_string(self.out, text);
            self.out.push(b']');
        } else {
            write_string(self.out, text);
        }
    }
}

/// Formats `value` with the first `format` of `field` that parses back to the same `iso_text`.
fn format_losslessly(value: &Bound<'_, PyAny>, iso_text: &str, field: &Field) -> Option<String> {
    let is_time = field.logical_type() == LogicalType::Time;
    let parse_components = |text: &str| {
        if is_time {
            temporal::parse_time(text.as_bytes()).ok().map(|(micros, _)| (0, micros, None))
        } else {
            let timestamp = temporal::parse_timestamp(text.as_bytes()).ok()?;
            Some((timestamp.days, timestamp.micros, timestamp.offset))
        }
    };
    field.conversion.datetime_formats.iter().find_map(|pattern| {
        let formatted: String = value.call_method1("strftime", (pattern,)).ok()?.extract().ok()?;
        let mut round_tripped = String::new();
        temporal::reformat_as_iso(pattern, &formatted, is_time, &mut round_tripped).ok()?;
        let mut expected = String::new();
        if is_time {
            temporal::normalize_time(iso_text, &mut expected);
        } else {
            temporal::normalize_timestamp(iso_text, &mut expected);
        }
        (parse_components(&round_tripped) == parse_components(&expected)).then_some(formatted)
    })
}

/// Converts a NumPy or pandas value to built-in Python types.
fn convert_to_builtin<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let module = value.get_type().module()?;
    let name = value.get_type().name()?;
    let library = module.to_str()?.split('.').next();
    Ok(match (library, name.to_str()?) {
        // `tolist` would turn a nanosecond timestamp into an int, and add digits to a `float32`.
        (Some("numpy"), "datetime64") | (Some("pandas"), "Period") => Some(value.str()?.into_any()),
        (Some("numpy"), "float32") => {
            Some(value.py().get_type::<PyFloat>().call1((value.str()?,))?)
        }
        (Some("numpy" | "pandas"), _) if value.hasattr("tolist")? => {
            Some(value.call_method0("tolist")?)
        }
        _ => None,
    })
}
