//! Loads a table with `COPY`.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use bytes::Bytes;
use futures_util::SinkExt;
use rowgate_core::types::{Tag, Value, Zone};
use tokio_postgres::{Client, error::SqlState, types::Type};

use super::{
    catalog, convert_error,
    dialect::MAX_IDENTIFIER_BYTES,
    run_request,
    types::{NO_MODIFIER, get_type_family},
    values::{LiteralEncoder, ValueType, get_offset_suffix},
};
use crate::{
    async_runtime::get_runtime,
    connectors::CONNECT_TIMEOUT,
    database::{
        Alteration, CascadingKey, Column, ColumnDefinition, InsertValue, LoadSession, Table,
        TableColumns, Transaction, TypeFamily, encode_hex, join_quoted_names,
    },
    error::{Error, Result},
    sink::LoadMode,
};

/// The errors of a `create table` whose name another session took first. `if not exists` does not
/// cover a concurrent transaction, which causes a unique violation in the catalog.
const NAME_CONFLICTS: [SqlState; 3] =
    [SqlState::UNIQUE_VIOLATION, SqlState::DUPLICATE_TABLE, SqlState::DUPLICATE_OBJECT];

struct PostgresLoadSession {
    client: Client,
    /// The types of the current table's columns whose values a [`TypeFamily`] alone cannot check.
    value_types: HashMap<String, ValueType>,
    /// The number of rows that triggers have routed to tables that inherit from the current one.
    routed_count: u64,
}

/// Begins a transaction on `client`.
pub fn open_load_session(client: Client) -> Result<Box<dyn LoadSession>> {
    let mut session = PostgresLoadSession { client, value_types: HashMap::new(), routed_count: 0 };
    session.execute("begin")?;
    Ok(Box::new(session))
}

impl PostgresLoadSession {
    /// Encodes `values` in the CSV format of `COPY`, where an empty unquoted field is null.
    fn encode_rows(
        &self,
        columns: &[Column],
        values: &[InsertValue<'_>],
        zone: &Zone,
    ) -> Result<String> {
        let mut encoders: Vec<_> = columns
            .iter()
            .map(|column| Some((self.value_types.get(&column.name)?, LiteralEncoder::new(zone))))
            .collect();

        let mut csv = String::with_capacity(values.len() * 16);
        for row in values.chunks(columns.len()) {
            for ((value, column), encoder) in row.iter().zip(columns).zip(&mut encoders) {
                match (value, encoder) {
                    (InsertValue::Null, _) => {}
                    (InsertValue::Bytes(bytes), _) => csv.extend(["\\x", &encode_hex(bytes)]),
                    (InsertValue::Text(tag, text), Some((value_type, encoder))) => {
                        let literal = encoder
                            .encode_value(value_type, Value::new(*tag, text))
                            .map_err(|alteration| column.build_lossy_error(alteration))?;
                        write_escaped_field(&literal, &mut csv);
                    }
                    (InsertValue::Text(_, text), None) if text.contains('"') => {
                        write_escaped_field(text, &mut csv);
                    }
                    (InsertValue::Text(tag, text), None) => {
                        let quote = if matches!(tag, Tag::Number | Tag::Bool) { "" } else { "\"" };
                        csv.extend([quote, text, get_offset_suffix(column.family, text), quote]);
                    }
                }
                csv.push(',');
            }
            csv.pop();
            csv.push('\n');
        }

        for (column, encoder) in columns.iter().zip(&encoders) {
            if let Some((_, encoder)) = encoder
                && encoder.has_rounded_interval(&self.client)?
            {
                return Err(column.build_lossy_error(Alteration::Round));
            }
        }
        Ok(csv)
    }
}

fn write_escaped_field(text: &str, csv: &mut String) {
    csv.extend(["\"", &text.replace('"', "\"\""), "\""]);
}

impl LoadSession for PostgresLoadSession {
    fn transaction(&mut self) -> Option<&mut dyn Transaction> {
        Some(self)
    }

    fn open_table(&mut self, table: &Table, mode: &LoadMode) -> Result<Option<TableColumns>> {
        self.value_types.clear();
        self.routed_count = 0;

        let name = &table.quoted_name;
        let exists_query = "select to_regclass($1::text) is not null";
        let exists: bool = run_request(self.client.query_one(exists_query, &[name]))?.get(0);
        if !exists {
            return Ok(None);
        }
        if *mode != LoadMode::Append {
            // This lock does not block readers, which see the old rows until the commit.
            self.execute(&format!("lock table {name} in share row exclusive mode"))?;
        }

        let statement = run_request(self.client.prepare(&format!("select * from {name}")))?;
        let mut columns = TableColumns::new();
        for column in statement.columns() {
            let family = get_type_family(column.type_(), column.type_modifier());
            columns.insert(column.name().to_owned(), family);

            let value_type =
                ValueType::resolve(&self.client, column.type_(), column.type_modifier())?;
            if !matches!(value_type, ValueType::Scalar(_)) {
                self.value_types.insert(column.name().to_owned(), value_type);
            }
        }
        Ok(Some(columns))
    }

    fn map_column_type(&self, data_type: &DataType) -> (String, TypeFamily) {
        let sql_type = match data_type {
            DataType::Decimal128(precision, scale @ 0..) => {
                let type_name = format!("numeric({precision},{scale})");
                return (type_name, TypeFamily::from_data_type(data_type));
            }
            DataType::Boolean => Type::BOOL,
            DataType::Date32 => Type::DATE,
            DataType::Time32(_) | DataType::Time64(_) => Type::TIME,
            DataType::Timestamp(_, None) => Type::TIMESTAMP,
            DataType::Timestamp(..) => Type::TIMESTAMPTZ,
            _ if data_type.is_decimal() || *data_type == DataType::UInt64 => Type::NUMERIC,
            _ if data_type.is_integer() => Type::INT8,
            _ if data_type.is_floating() => Type::FLOAT8,
            _ if data_type.is_binary() => Type::BYTEA,
            _ if data_type.is_nested() => Type::JSONB,
            _ => Type::TEXT,
        };
        (sql_type.name().to_owned(), get_type_family(&sql_type, NO_MODIFIER))
    }

    fn create_table(&mut self, table: &Table, columns: &[ColumnDefinition]) -> Result<bool> {
        let definitions = ColumnDefinition::format_list(columns);
        let statement = format!("create table {} ({definitions})", table.quoted_name);

        self.execute("savepoint create_table")?;
        let is_created = match get_runtime().block_on(self.client.execute(&statement, &[])) {
            Ok(_) => true,
            Err(error) if error.code().is_some_and(|code| NAME_CONFLICTS.contains(code)) => {
                self.execute("rollback to create_table")?;
                false
            }
            Err(error) => return Err(convert_error(error)),
        };
        self.execute("release create_table")?;
        Ok(is_created)
    }

    fn insert_rows(
        &mut self,
        table: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
        zone: &Zone,
    ) -> Result<u64> {
        if let Some(column) = columns.iter().find(|column| column.name.len() > MAX_IDENTIFIER_BYTES)
        {
            return Err(Error::IncompatibleData(format!(
                "PostgreSQL would cut the name {} to {MAX_IDENTIFIER_BYTES} bytes",
                column.quoted_name
            )));
        }

        let csv = self.encode_rows(columns, values, zone)?;
        let names = join_quoted_names(columns);
        let statement = format!("copy {} ({names}) from stdin (format csv)", table.quoted_name);
        let copied_count = run_request(async {
            let mut sink = std::pin::pin!(self.client.copy_in(&statement).await?);
            sink.send(Bytes::from(csv)).await?;
            sink.finish().await
        })?;
        let sent_count = (values.len() / columns.len()) as u64;
        if copied_count == sent_count {
            return Ok(copied_count);
        }

        // With partitioning by inheritance, a trigger inserts the row into a child table, and
        // `COPY` does not count it.
        let previous_routed_count = self.routed_count;
        self.routed_count = catalog::count_inherited_inserts(&self.client, table)?;
        Ok(sent_count.min(copied_count + (self.routed_count - previous_routed_count)))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        self.execute("set constraints all immediate")?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("commit")?;
        Ok(())
    }
}

impl Transaction for PostgresLoadSession {
    fn execute(&mut self, statement: &str) -> Result<u64> {
        run_request(self.client.execute(statement, &[]))
    }

    fn query_count(&mut self, query: &str) -> Result<u64> {
        let row = run_request(self.client.query_one(query, &[]))?;
        Ok(row.get::<_, i64>(0) as u64)
    }

    fn list_cascading_keys(&mut self, table: &Table) -> Result<Vec<CascadingKey>> {
        catalog::list_cascading_keys(&self.client, table)
    }
}

impl Drop for PostgresLoadSession {
    /// Releases the locks at once. The socket closes only when the runtime is next polled.
    fn drop(&mut self) {
        _ = get_runtime().block_on(async {
            tokio::time::timeout(CONNECT_TIMEOUT, self.client.batch_execute("rollback")).await
        });
    }
}
