//! Uniform access to the columns of a batch, whether or not the contract declares them.

use arrow::{array::ArrayRef, buffer::BooleanBuffer};
use rowgate_core::{
    batch::{Batch, Body, FieldNames, Objects, Table, typed::TypedColumns},
    types::{Cell, Cells, Tag, Value, extension::Extension},
};

/// One column of a batch.
pub struct BatchColumn {
    /// The name of its field, or its name in the source if it is undeclared.
    pub name: String,
    /// The index of its field among the contract's top-level fields, if it is declared.
    pub field_index: Option<usize>,
    pub(crate) storage: ColumnStorage,
}

/// The storage of the values of a [`BatchColumn`].
pub(crate) enum ColumnStorage {
    /// In the table's column at this index.
    Table(usize),
    /// In these cells of a declared member of JSON records.
    Cells(Cells),
    /// Among the undeclared members of JSON records. These columns come last, by member index.
    Member,
}

impl BatchColumn {
    /// Returns the columns that occur in `batch`. `names` are those with which it was decoded.
    pub fn list_all(batch: &Batch, names: &FieldNames) -> Vec<Self> {
        match &batch.body {
            Body::Table(table) => list_table_columns(table, names),
            Body::Objects(objects) => list_object_columns(objects, names),
        }
    }

    /// Returns the Arrow columns of `batch` and this column's index in them, if its source is typed.
    fn get_typed_source<'b>(&self, batch: &'b Batch) -> Option<(&'b TypedColumns, usize)> {
        match (&self.storage, &batch.body) {
            (ColumnStorage::Table(index), Body::Table(table)) => {
                Some((table.typed.as_ref()?, *index))
            }
            _ => None,
        }
    }

    /// Returns the column's Arrow array, if it has one whose data type alone describes its values.
    pub fn get_array<'b>(&self, batch: &'b Batch) -> Option<&'b ArrayRef> {
        let (typed, index) = self.get_typed_source(batch)?;
        typed.get_plain_array(index)
    }

    /// Returns the column's Arrow array, if it holds JSON text.
    pub fn get_json_array<'b>(&self, batch: &'b Batch) -> Option<&'b ArrayRef> {
        let (typed, index) = self.get_typed_source(batch)?;
        typed.is_json(index).then(|| typed.arrays.column(index))
    }

    /// Returns whether the column may have a different Arrow type in another batch.
    pub fn may_change_type(&self, batch: &Batch) -> bool {
        self.get_typed_source(batch).is_none_or(|(typed, _)| typed.has_varying_types)
    }

    pub(crate) fn is_uuid(&self, batch: &Batch) -> bool {
        self.get_typed_source(batch)
            .is_some_and(|(typed, index)| typed.get_extension(index) == Extension::Uuid)
    }

    /// Returns one cell for each record, rendering an Arrow column as text if necessary. An
    /// undeclared member of JSON records has no cells.
    pub fn load_cells(&self, batch: &mut Batch) -> Cells {
        match (&self.storage, &mut batch.body) {
            (ColumnStorage::Cells(cells), _) => cells.clone(),
            (ColumnStorage::Table(index), Body::Table(table)) => {
                let all_rows = BooleanBuffer::new_set(batch.records.len());
                table.render_column(*index, &all_rows, &mut batch.text);
                table.columns[*index].clone()
            }
            _ => Cells::default(),
        }
    }

    /// Returns `tag`, except that a string from XML is untyped text.
    #[inline(always)]
    pub(crate) fn resolve_tag(batch: &Batch, tag: Tag) -> Tag {
        if batch.is_xml && tag.is_string() { Tag::Quoted } else { tag }
    }

    #[inline(always)]
    pub(crate) fn get_value(batch: &Batch, cell: Cell) -> Value<'_> {
        Value::new(Self::resolve_tag(batch, cell.tag()), cell.text(&batch.text))
    }
}

fn list_table_columns(table: &Table, names: &FieldNames) -> Vec<BatchColumn> {
    let mut field_indexes = vec![None; table.columns.len()];
    for (field_index, column_indexes) in table.layout.field_columns.iter().enumerate() {
        for column_index in column_indexes {
            field_indexes[*column_index] = Some(field_index);
        }
    }

    let mut columns = Vec::with_capacity(field_indexes.len());
    for (column_index, field_index) in field_indexes.into_iter().enumerate() {
        // A column that has no name in the header exists only if it has a value.
        if table.layout.is_unnamed[column_index]
            && table.columns[column_index].iter().all(|cell| cell.is_absent())
        {
            continue;
        }
        let name = match field_index {
            Some(field_index) => names.field_name(field_index),
            None => &table.layout.names[column_index],
        };
        let storage = ColumnStorage::Table(column_index);
        columns.push(BatchColumn { name: name.to_owned(), field_index, storage });
    }
    columns
}

fn list_object_columns(objects: &Objects, names: &FieldNames) -> Vec<BatchColumn> {
    let mut columns = Vec::new();
    for (field_index, cells) in objects.columns.iter().enumerate() {
        if cells.iter().any(|cell| *cell != Cell::MISSING) {
            columns.push(BatchColumn {
                name: names.field_name(field_index).to_owned(),
                field_index: Some(field_index),
                storage: ColumnStorage::Cells(cells.clone()),
            });
        }
    }
    for name in &objects.unknown.names {
        let name = name.to_string();
        columns.push(BatchColumn { name, field_index: None, storage: ColumnStorage::Member });
    }
    columns
}

/// Returns the member index and the cell of each undeclared member of the record at `row_index`.
#[inline]
pub(crate) fn get_undeclared_members(batch: &Batch, row_index: usize) -> &[(u32, Cell)] {
    match &batch.body {
        Body::Objects(objects) => objects.unknown.get_members(row_index),
        Body::Table(_) => &[],
    }
}

/// Calls `visit` with the column index and each non-null value of the `columns` for which
/// `is_selected` is true.
pub(crate) fn visit_values(
    batch: &mut Batch,
    columns: &[BatchColumn],
    is_selected: &[bool],
    mut visit: impl FnMut(usize, Value<'_>),
) {
    for (column_index, column) in columns.iter().enumerate() {
        if !is_selected[column_index] {
            continue;
        }
        let cells = column.load_cells(batch);
        for cell in cells.iter().filter(|cell| !cell.is_absent()) {
            visit(column_index, BatchColumn::get_value(batch, *cell));
        }
    }

    let is_member = |column: &BatchColumn| matches!(column.storage, ColumnStorage::Member);
    let Some(first_member_index) = columns.iter().position(is_member) else { return };
    for row_index in 0..batch.len() {
        for (member_index, cell) in get_undeclared_members(batch, row_index) {
            let column_index = first_member_index + *member_index as usize;
            if is_selected[column_index] && !cell.is_absent() {
                visit(column_index, BatchColumn::get_value(batch, *cell));
            }
        }
    }
}
