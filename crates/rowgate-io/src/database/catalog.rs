//! Resolves a table or a query to its server and its base tables, for the overwrite check.

use std::collections::BTreeSet;

use super::{Database, TableName, relations::list_relations};
use crate::error::Result;

/// A session that reads a database's system catalog.
pub trait Catalog {
    /// Queries the identity of the server. The default suits an engine whose location already
    /// identifies the server.
    fn identify_server(&mut self) -> Result<ServerId> {
        Ok(ServerId::default())
    }

    /// Resolves `name` as a statement would. A table that does not exist resolves to the name that
    /// it would be created under.
    fn resolve_relation(&mut self, name: &TableName) -> Result<Relation>;
}

/// The identity that a server reports, which does not depend on its host name or port.
#[derive(Default)]
pub struct ServerId {
    /// Equal only for sessions that see the same tables on the same server process.
    pub instance: String,
    /// Equal for a primary and its physical replicas, but also for restored backups.
    pub cluster: String,
    pub is_replica: bool,
}

impl ServerId {
    fn shares_data_with(&self, other: &Self) -> bool {
        let is_replicated = self.is_replica || other.is_replica;
        self.instance == other.instance || (is_replicated && self.cluster == other.cluster)
    }
}

/// A table, a view or a table function.
pub struct Relation {
    /// The canonical name.
    pub name: TableName,
    /// The SQL of a view or a function.
    pub definition: Option<String>,
    /// The partitions and inheriting tables, at any depth.
    pub descendants: Vec<TableName>,
}

/// The tables that a location reads or writes.
pub struct TableSet {
    /// The server and the database according to the URL.
    address: String,
    /// The names as the location has them.
    names: BTreeSet<TableName>,
    /// `None` if the catalog could not be queried. `address` and `names` are compared instead.
    resolved: Option<ResolvedTables>,
}

struct ResolvedTables {
    server: ServerId,
    /// The base tables, views and functions.
    relations: BTreeSet<TableName>,
    base_tables: BTreeSet<TableName>,
}

impl TableSet {
    /// Whether this set and `other` have a relation in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Some(resolved), Some(other_resolved)) = (&self.resolved, &other.resolved) else {
            return self.address == other.address && !self.names.is_disjoint(&other.names);
        };
        resolved.server.shares_data_with(&other_resolved.server)
            && !resolved.relations.is_disjoint(&other_resolved.relations)
    }

    /// Whether this set has a base table that is not in `other`.
    pub fn has_tables_besides(&self, other: &Self) -> bool {
        let (Some(resolved), Some(other_resolved)) = (&self.resolved, &other.resolved) else {
            return !self.names.is_subset(&other.names);
        };
        !resolved.base_tables.is_subset(&other_resolved.base_tables)
    }
}

impl Database {
    /// Resolves the table or query in `selector`. A connection error is left for the subsequent
    /// scan or load to report.
    pub(crate) fn resolve_tables(&self, selector: &str) -> TableSet {
        let names = match self.parse_table(selector) {
            Some(table) => vec![table.name],
            None => list_relations(selector, self.dialect()),
        };
        let resolved = self.query_catalog(names.clone()).ok();
        if resolved.is_none() {
            tracing::debug!(database = %self, "catalog unavailable; comparing tables by URL and name");
        }

        TableSet {
            address: self.connector().format_address(),
            names: names.into_iter().collect(),
            resolved,
        }
    }

    /// Resolves `pending_names`, and transitively the relations in their definitions.
    fn query_catalog(&self, mut pending_names: Vec<TableName>) -> Result<ResolvedTables> {
        let mut catalog = self.connector().open_catalog()?;
        let mut relations = BTreeSet::new();
        let mut base_tables = BTreeSet::new();
        while let Some(name) = pending_names.pop() {
            let relation = catalog.resolve_relation(&name)?;
            if !relations.insert(relation.name.clone()) {
                continue;
            }
            if let Some(sql) = &relation.definition {
                pending_names.extend(list_relations(sql, self.dialect()));
            } else {
                base_tables.insert(relation.name);
            }
            base_tables.extend(relation.descendants);
        }

        relations.extend(base_tables.iter().cloned());
        Ok(ResolvedTables { server: catalog.identify_server()?, relations, base_tables })
    }
}
