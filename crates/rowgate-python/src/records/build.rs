//! Builds clean records as dicts. An untyped value is returned as the original Python object.

use arrow::array::{AsArray, types::*};
use pyo3::{
    IntoPyObjectExt, intern,
    prelude::*,
    types::{PyDict, PyList, PyString},
};
use rowgate::check::Checked;
use rowgate_core::{
    FieldId,
    batch::{Body, UndeclaredMembers},
    contract::UnknownFields,
    convert::{ChildLayout, ConvertedBatch},
    json,
    records::OriginalRows,
    types::{LogicalType, Tag, Value, scalar::get_submicrosecond_digits},
};

use super::get_classes;

type Object<'py> = Bound<'py, PyAny>;

/// The value of `date(1970, 1, 1).toordinal()`.
const UNIX_EPOCH_ORDINAL: i32 = 719_163;

pub struct DictBuilder<'a, 'py> {
    py: Python<'py>,
    field_names: &'a [Py<PyString>],
    data: &'a ConvertedBatch<'a>,
    keeps_unknown: bool,
    /// The callable that constructs the values of each decimal or temporal field, by field id.
    constructors: Vec<Option<Object<'py>>>,
}

impl<'a, 'py> DictBuilder<'a, 'py> {
    pub fn new(py: Python<'py>, field_names: &'a [Py<PyString>], checked: &'a Checked<'_>) -> Self {
        let find_constructor = |logical_type| {
            let classes = get_classes(py).ok()?;
            let (class, method) = match logical_type {
                LogicalType::Decimal { .. } => {
                    return Some(classes.decimal.bind(py).clone().into_any());
                }
                LogicalType::Date => (&classes.date, intern!(py, "fromordinal")),
                LogicalType::Time => (&classes.time, intern!(py, "fromisoformat")),
                LogicalType::Timestamp => (&classes.datetime, intern!(py, "fromisoformat")),
                _ => return None,
            };
            class.bind(py).getattr(method).ok()
        };
        Self {
            py,
            field_names,
            data: &checked.data,
            keeps_unknown: checked.plan.contract.unknown_fields == UnknownFields::Keep,
            constructors: checked
                .plan
                .fields
                .all()
                .iter()
                .map(|field| find_constructor(field.logical_type()))
                .collect(),
        }
    }

    /// Builds the clean record at `row`. `original` is the object that the caller passed for it.
    pub fn build_record(
        &self,
        row: usize,
        original: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let ConvertedBatch { fields, batch, .. } = self.data;
        if fields.is_passthrough {
            return original.cloned().map_or_else(|| self.parse_original_record(row), Ok);
        }
        let record = self.build_object(fields.top_level(), row, original)?;
        if !self.keeps_unknown {
            return Ok(record.into_any());
        }
        match &batch.body {
            Body::Objects(objects) => {
                self.add_undeclared_members(&record, &objects.unknown, row, original)?
            }
            Body::Table(table) => {
                for &column in &table.layout.unknown_columns {
                    let value = table.columns[column][row].value(&batch.text);
                    if !table.layout.is_unnamed[column] || !value.text.is_empty() {
                        record.set_item(
                            &table.layout.names[column],
                            self.build_untyped_value(value)?,
                        )?;
                    }
                }
            }
        }
        Ok(record.into_any())
    }

    fn parse_original_record(&self, row: usize) -> PyResult<Object<'py>> {
        let line = OriginalRows::new(&self.data.batch, vec![row]).to_json(row);
        get_classes(self.py)?.parse_json.bind(self.py).call1((line,))
    }

    fn build_object(
        &self,
        ids: &[FieldId],
        slot: usize,
        original: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let object = PyDict::new(self.py);
        for &id in ids.iter().filter(|id| self.data.columns[**id].cells[slot].tag() != Tag::Missing)
        {
            let logical_type = self.data.fields[id].logical_type();
            let original_member = match original {
                Some(original) if logical_type == LogicalType::Any || logical_type.is_nested() => {
                    self.find_original_member(original, ids, id)
                }
                _ => None,
            };
            object.set_item(
                self.field_names[id].bind(self.py),
                self.build_value(id, slot, original_member)?,
            )?;
        }
        Ok(object)
    }

    /// Looks up the field `id`, one of `sibling_ids`, in `original` by its name or an alias.
    fn find_original_member(
        &self,
        original: &Object<'py>,
        sibling_ids: &[FieldId],
        id: FieldId,
    ) -> Option<Object<'py>> {
        let fields = self.data.fields;
        if !fields[id].has_aliases {
            return original.get_item(self.field_names[id].bind(self.py)).ok();
        }
        let field_index = sibling_ids.iter().position(|sibling_id| *sibling_id == id)?;
        let names = fields[id].parent.map_or(&**fields.names(), |parent| &fields[parent].names);
        names
            .iter_names()
            .filter(|(_, index)| *index == field_index)
            .filter_map(|(name, _)| original.get_item(name).ok())
            .find(|value| !value.is_none())
    }

    fn add_undeclared_members(
        &self,
        object: &Bound<'py, PyDict>,
        members: &UndeclaredMembers,
        slot: usize,
        original: Option<&Object<'py>>,
    ) -> PyResult<()> {
        for (name, cell) in members.get_members(slot) {
            let key = PyString::intern(self.py, &members.names[*name as usize]);
            let value = match original.and_then(|original| original.get_item(&key).ok()) {
                Some(value) => value,
                None => self.build_untyped_value(cell.value(&self.data.batch.text))?,
            };
            object.set_item(key, value)?;
        }
        Ok(())
    }

    fn build_value(
        &self,
        id: FieldId,
        slot: usize,
        original: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let py = self.py;
        let values = self.data.values(id);
        let field = values.field();
        let column = values.column;
        let value = values.value(slot);
        if !column.present.value(slot) {
            return Ok(py.None().into_bound(py));
        }
        let original =
            original.filter(|_| field.compute.is_none() && column.raw[slot] == column.cells[slot]);
        match (field.logical_type(), &column.children, &self.constructors[id]) {
            (LogicalType::String, ..) => value.text.into_bound_py_any(py),
            (LogicalType::Int, ..) => {
                values.array().as_primitive::<Int64Type>().value(slot).into_bound_py_any(py)
            }
            (LogicalType::Float, ..) => {
                values.array().as_primitive::<Float64Type>().value(slot).into_bound_py_any(py)
            }
            (LogicalType::Bool, ..) => {
                values.array().as_boolean().value(slot).into_bound_py_any(py)
            }
            (logical_type, _, Some(constructor)) => {
                let object = match logical_type {
                    LogicalType::Date => constructor
                        .call1((values.array().as_primitive::<Date32Type>().value(slot)
                            + UNIX_EPOCH_ORDINAL,))
                        .ok(),
                    LogicalType::Time | LogicalType::Timestamp
                        if !get_submicrosecond_digits(value.text).is_empty() =>
                    {
                        None
                    }
                    _ => constructor.call1((value.text,)).ok(),
                };
                // `datetime` cannot represent year 0 or nanoseconds, so such a value stays a string.
                object.map_or_else(|| value.text.into_bound_py_any(py), Ok)
            }
            (_, ChildLayout::Members(members), _) => {
                let object = self.build_object(&field.children, slot, original.as_ref())?;
                if self.keeps_unknown {
                    self.add_undeclared_members(&object, members, slot, original.as_ref())?;
                }
                Ok(object.into_any())
            }
            (_, ChildLayout::Items(offsets), _) => {
                let build_item = |(index, item): (usize, i32)| {
                    self.build_value(
                        field.children[0],
                        item as usize,
                        original.as_ref().and_then(|list| list.get_item(index).ok()),
                    )
                };
                let items = (offsets[slot]..offsets[slot + 1]).enumerate().map(build_item);
                PyList::new(py, items.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
            }
            _ => original.map_or_else(|| self.build_untyped_value(value), Ok),
        }
    }

    fn build_untyped_value(&self, value: Value<'_>) -> PyResult<Object<'py>> {
        if value.tag.is_textual() {
            return value.text.into_bound_py_any(self.py);
        }
        let mut text = Vec::new();
        json::write_value(&mut text, value);
        get_classes(self.py)?.parse_json.bind(self.py).call1((text,))
    }
}
