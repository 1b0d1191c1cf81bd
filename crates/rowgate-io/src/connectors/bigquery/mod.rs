//! The BigQuery connector. It uses the REST API: query jobs to read, and load jobs to write.

mod catalog;
mod decode;
mod dialect;
mod read;
mod schema;
mod write;

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, SystemTime},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::google::GoogleClient;
use crate::{
    database::{
        Catalog, ColumnType, CommitKind, ConnectionString, Connector, Database, LoadProperties,
        LoadSession, Selection, SqlDialect, Table,
    },
    error::{Error, Result},
    location::is_valid_resource_name,
    sink::{LoadMode, SinkOptions},
    source::{ReadSettings, Source},
};

/// Parses `bigquery://project/dataset`.
pub fn parse_database(connection: &ConnectionString<'_>) -> Result<Database> {
    if let Some(path) = connection.address.strip_prefix("//")
        && let Some((project, dataset)) = path.split_once('/')
        && is_valid_resource_name(project)
        && is_valid_resource_name(dataset)
    {
        let connector =
            BigQueryConnector { project: project.to_owned(), dataset: dataset.to_owned() };
        return Ok(Database::new(connector));
    }
    Err(Error::invalid_location(
        "a BigQuery location must have the form bigquery://project/dataset#table",
    ))
}

#[derive(Clone)]
struct BigQueryConnector {
    /// The project that runs the jobs, and that contains `dataset`.
    project: String,
    /// The dataset of unqualified table names.
    dataset: String,
}

impl BigQueryConnector {
    /// Formats the API path of the project.
    fn format_project_path(&self) -> String {
        format!("bigquery/v2/projects/{}", self.project)
    }
}

impl fmt::Display for BigQueryConnector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "bigquery://{}/{}", self.project, self.dataset)
    }
}

impl Connector for BigQueryConnector {
    fn engine_name(&self) -> &'static str {
        "BigQuery"
    }

    fn dialect(&self) -> &'static dyn SqlDialect {
        &dialect::GoogleSqlDialect
    }

    fn load_properties(&self) -> LoadProperties {
        LoadProperties {
            commit_kind: CommitKind::LoadJob,
            // The quota is 1,500 load jobs per table per day.
            default_commit_interval: Duration::from_secs(90),
            locks_database: false,
            can_add_columns: true,
            has_case_sensitive_columns: false,
            can_store_nul: true,
            max_column_count: 10_000,
        }
    }

    fn open_catalog(&self) -> Result<Box<dyn Catalog>> {
        catalog::open_catalog(self)
    }

    fn list_tables(&self) -> Result<Vec<String>> {
        catalog::list_tables(&create_client()?, self)
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<ColumnType>> {
        read::describe_query(self, &selection.query)
    }

    fn scan(
        &self,
        source_name: Arc<str>,
        selection: Selection,
        settings: ReadSettings,
    ) -> Result<Box<dyn Source>> {
        read::open_source(self, source_name, &selection.query, settings)
    }

    fn open_load_session(
        &self,
        table: &Table,
        options: &SinkOptions,
    ) -> Result<Box<dyn LoadSession>> {
        if matches!(options.mode, LoadMode::ReplaceWhere(_)) {
            return Err(Error::unsupported(
                "BigQuery does not support --replace-where: a load job cannot replace some of a \
                 table's rows; use --mode replace on a partition, as in `#orders$20270103`",
            ));
        }
        write::open_load_session(self, &table.name, options.get_temp_dir())
    }

    fn execute(&self, script: &str) -> Result<()> {
        read::QueryJob::run(self, script)?;
        Ok(())
    }
}

fn create_client() -> Result<GoogleClient> {
    GoogleClient::for_service("bigquery")
}

/// Encodes `text` as a path segment or a query parameter of a URL.
fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Generates a random identifier, which makes the retry of a request idempotent.
fn generate_request_id() -> String {
    let generate_word = || RandomState::new().hash_one(SystemTime::now());
    format!("{:016x}{:016x}", generate_word(), generate_word())
}
