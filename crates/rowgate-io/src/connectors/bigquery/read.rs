//! Runs a query job, and reads its result page by page.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    BigQueryConnector, create_client, decode::decode_rows, generate_request_id, percent_encode,
    schema::FieldSchema,
};
use crate::{
    connectors::google::GoogleClient,
    database::ColumnType,
    error::{Error, Result},
    source::{
        ReadSettings, Source,
        typed::{ThreadedSource, send_batches},
    },
};

/// The maximum row count of a result page. The service also limits a page to 10 MB.
const MAX_PAGE_ROWS: usize = 20_000;

/// A response of `jobs.query` or `jobs.getQueryResults`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ResultPage {
    job_complete: bool,
    job_reference: Value,
    schema: FieldSchema,
    rows: Vec<Value>,
    total_rows: Option<String>,
    page_token: Option<String>,
}

fn build_query_request(connector: &BigQueryConnector, sql: &str) -> Value {
    json!({
        "query": sql,
        "useLegacySql": false,
        "defaultDataset": {"projectId": connector.project, "datasetId": connector.dataset},
        "formatOptions": {"useInt64Timestamp": true},
        "maxResults": MAX_PAGE_ROWS,
        "requestId": generate_request_id(),
    })
}

/// Encloses `query` in parentheses, where any statement other than a query is a syntax error.
fn wrap_as_read_only(query: &str) -> String {
    format!("({query}\n)")
}

/// Returns the result columns of `query`, from a dry run.
pub fn describe_query(connector: &BigQueryConnector, query: &str) -> Result<Vec<ColumnType>> {
    let mut request = build_query_request(connector, &wrap_as_read_only(query));
    request["dryRun"] = true.into();

    let path = format!("{}/queries", connector.format_project_path());
    let page: ResultPage = create_client()?.call_api(&path, Some(&request))?;
    Ok(page.schema.fields.iter().map(FieldSchema::to_column_type).collect())
}

/// A completed query job.
pub struct QueryJob {
    client: GoogleClient,
    /// The API path of the job's results, with its query parameters.
    results_path: String,
    first_page: ResultPage,
}

impl QueryJob {
    /// Submits `sql`, and blocks until the job completes.
    pub fn run(connector: &BigQueryConnector, sql: &str) -> Result<Self> {
        let client = create_client()?;
        let queries_path = format!("{}/queries", connector.format_project_path());
        let request = build_query_request(connector, sql);
        let mut page: ResultPage = client.call_api(&queries_path, Some(&request))?;

        let job_id = page.job_reference["jobId"].as_str().unwrap_or_default();
        let location = page.job_reference["location"].as_str().unwrap_or_default();
        tracing::debug!(job_id, "submitted a BigQuery query job");
        let results_path = format!(
            "{queries_path}/{}?location={}&maxResults={MAX_PAGE_ROWS}&formatOptions.useInt64Timestamp=true",
            percent_encode(job_id),
            percent_encode(location)
        );

        // Each request is a long poll of up to ten seconds.
        while !page.job_complete {
            page = client.call_api(&results_path, None)?;
        }
        Ok(Self { client, results_path, first_page: page })
    }

    /// Iterates over the result pages, and stops after an error.
    fn into_pages(self) -> impl Iterator<Item = Result<ResultPage>> {
        let Self { client, results_path, first_page } = self;
        std::iter::successors(Some(Ok(first_page)), move |previous: &Result<ResultPage>| {
            let token = percent_encode(previous.as_ref().ok()?.page_token.as_ref()?);
            Some(client.call_api(&format!("{results_path}&pageToken={token}"), None))
        })
    }
}

pub fn open_source(
    connector: &BigQueryConnector,
    source_name: Arc<str>,
    query: &str,
    settings: ReadSettings,
) -> Result<Box<dyn Source>> {
    let job = QueryJob::run(connector, &wrap_as_read_only(query))
        .map_err(|error| error.within(&source_name))?;

    ThreadedSource::spawn(source_name, move |source_name, sender| {
        let add_location = |error: Error| error.within(&source_name);
        let fields = job.first_page.schema.fields.clone();
        let expected_count = job.first_page.total_rows.clone();
        let schema = decode_rows(&fields, &[]).map_err(add_location)?.schema();

        let mut row_count = 0;
        let batches = job.into_pages().map(|page| {
            let rows = page.map_err(add_location)?.rows;
            row_count += rows.len();
            decode_rows(&fields, &rows).map_err(add_location)
        });
        let types_vary = false;
        send_batches(source_name.clone(), schema, batches, types_vary, &settings, sender)?;

        if let Some(expected_count) = expected_count
            && expected_count != row_count.to_string()
        {
            return Err(add_location(Error::service(format!(
                "the query returned {row_count} of its {expected_count} rows; run it again"
            ))));
        }
        Ok(())
    })
}
