//! Statements whose values travel as text, and whose rows come back as JSON.

use bytes::BytesMut;
use tokio_postgres::{
    Client,
    types::{Format, IsNull, ToSql, Type, to_sql_checked},
};

use super::{connect::connect, convert_error};
use crate::{
    async_runtime::get_runtime,
    database::{JsonRow, ServerUrl, StatementSession},
    error::{At, Result},
};

struct Session(Client);

pub fn open_statement_session(server: &ServerUrl) -> Result<Box<dyn StatementSession>> {
    let mut session = Session(connect(server)?);
    // The store's timestamps are read as text.
    session.execute_script("set timezone = 'UTC'")?;
    Ok(Box::new(session))
}

/// Runs a user's statements, in the session's own time zone.
pub fn execute(server: &ServerUrl, script: &str) -> Result<()> {
    Session(connect(server)?).execute_script(script)
}

/// Text that the server reads as whatever type it needs.
#[derive(Debug)]
struct TextParameter<'a>(Option<&'a str>);

impl ToSql for TextParameter<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        // PostgreSQL's text cannot hold a zero byte.
        self.0.map(|text| text.replace('\0', "\\0")).to_sql(&Type::TEXT, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl StatementSession for Session {
    fn query_rows(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<JsonRow>> {
        let values: Vec<_> = values.iter().map(|value| TextParameter(*value)).collect();
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        let statement = format!("with q as ({statement}) select to_json(q)::text from q");
        let rows =
            get_runtime().block_on(self.0.query(&statement, &values)).map_err(convert_error)?;
        rows.iter().map(|row| serde_json::from_str(row.get(0)).at("a row")).collect()
    }

    fn execute_script(&mut self, statements: &str) -> Result<()> {
        get_runtime().block_on(self.0.batch_execute(statements)).map_err(convert_error)
    }
}
