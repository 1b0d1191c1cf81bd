//! Lists tables, resolves a name to its project and dataset, and a view to its query.

use serde_json::Value;

use super::{BigQueryConnector, create_client, percent_encode};
use crate::{
    connectors::google::{GoogleClient, parse_response},
    database::{Catalog, Relation, TableName},
    error::Result,
};

struct BigQueryCatalog {
    client: GoogleClient,
    connector: BigQueryConnector,
}

pub fn open_catalog(connector: &BigQueryConnector) -> Result<Box<dyn Catalog>> {
    Ok(Box::new(BigQueryCatalog { client: create_client()?, connector: connector.clone() }))
}

impl Catalog for BigQueryCatalog {
    fn resolve_relation(&mut self, name: &TableName) -> Result<Relation> {
        let schema = name.schema.as_deref().unwrap_or(&self.connector.dataset);
        let (project, dataset) =
            schema.rsplit_once('.').unwrap_or((&self.connector.project, schema));
        // A partition decorator, as in `orders$20270103`, resolves to its table.
        let table = name.name.split('$').next().unwrap_or_default();
        let path = format!(
            "bigquery/v2/projects/{}/datasets/{}/tables/{}",
            percent_encode(project),
            percent_encode(dataset),
            percent_encode(table)
        );

        // A table that is missing, or that these credentials cannot read, resolves by its name.
        let response = self.client.send_json(&path, None)?;
        let metadata: Value = parse_response(&response).unwrap_or_default();
        Ok(Relation {
            name: TableName {
                schema: Some(format!("{project}.{dataset}")),
                name: table.to_owned(),
            },
            definition: metadata["view"]["query"].as_str().map(str::to_owned),
            descendants: Vec::new(),
        })
    }
}

/// Lists the tables and views of the dataset of `connector`.
pub fn list_tables(client: &GoogleClient, connector: &BigQueryConnector) -> Result<Vec<String>> {
    let dataset = percent_encode(&connector.dataset);
    let tables_path = format!("{}/datasets/{dataset}/tables", connector.format_project_path());

    let mut names = Vec::new();
    let mut page_path = tables_path.clone();
    loop {
        let page: Value = client.call_api(&page_path, None)?;
        for table in page["tables"].as_array().into_iter().flatten() {
            names.extend(table["tableReference"]["tableId"].as_str().map(str::to_owned));
        }
        let Some(token) = page["nextPageToken"].as_str() else { return Ok(names) };
        page_path = format!("{tables_path}?pageToken={}", percent_encode(token));
    }
}
