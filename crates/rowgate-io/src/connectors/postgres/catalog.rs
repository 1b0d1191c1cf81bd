//! Queries the system catalog for the server's identity, tables, view definitions and foreign keys.

use tokio_postgres::{Client, Row};

use super::{PostgresDialect, run_request};
use crate::{
    database::{CascadingKey, Catalog, Relation, ServerId, SqlDialect, Table, TableName},
    error::Result,
};

/// Returns the fields of [`ServerId`]. The start time, in microseconds, distinguishes a server from
/// a restored backup with the same system identifier.
const SERVER_QUERY: &str = "
    select extract(epoch from pg_postmaster_start_time())::text || '/' || current_database(),
        case when has_function_privilege('pg_control_system()', 'execute')
            then (select system_identifier from pg_control_system()) || '/' || current_database() end,
        pg_is_in_recovery()";

/// Lists the tables and views of the current schema, without partitions.
const TABLES_QUERY: &str = "
    select relname::text from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where nspname = current_schema() and relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition";

/// Returns the schema, the name and the definition of a relation or a function. `$1` is the quoted
/// name, `$2` the schema or null, and `$3` the unqualified name.
const RELATION_QUERY: &str = "
    select coalesce(n.nspname, $2::text::name, current_schema())::text, $3::text::name::text,
        case when c.relkind = 'v' then pg_get_viewdef(c.oid) when c.oid is null then (
            select string_agg(coalesce(nullif(prosrc, ''), pg_get_functiondef(p.oid)), ';') from pg_proc p
            join pg_namespace pn on pn.oid = p.pronamespace
            where p.proname = $3::text::name and p.prokind = 'f' and pn.nspname <> 'pg_catalog'
                and (pn.nspname = $2::text::name or $2::text is null and pg_function_is_visible(p.oid))
        ) end
    from (select to_regclass($1::text) as oid) r
    left join pg_class c on c.oid = r.oid left join pg_namespace n on n.oid = c.relnamespace";

/// Lists the partitions and inheriting tables of the table `$1`, at any depth.
const DESCENDANTS_QUERY: &str = "
    with recursive descendants(oid) as (
        select inhrelid from pg_inherits where inhparent = to_regclass($1::text)
        union select inhrelid from pg_inherits join descendants on inhparent = descendants.oid)
    select nspname::text, relname::text
    from descendants join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace";

/// Lists the cascading keys that reference the table `$1`, its descendants or, for a view, its base
/// tables. A key that the server cloned for a partition is omitted if its original is listed.
const CASCADING_KEYS_QUERY: &str = "
    with recursive edges(parent, child) as (
        select inhparent, inhrelid from pg_inherits
        union all
        select ev_class, refobjid from pg_rewrite w
        join pg_depend on classid = 'pg_rewrite'::regclass and objid = w.oid and refclassid = 'pg_class'::regclass
        where ev_type = '1'
    ), targets(oid) as (
        select to_regclass($1::text)::oid union select child from edges join targets on parent = targets.oid
    ), keys as (
        select * from pg_constraint
        where contype = 'f' and confdeltype in ('c', 'n', 'd') and confrelid in (select oid from targets))
    select conrelid::regclass::text,
        (select string_agg(quote_ident(attname), ', ' order by position)
            from unnest(conkey) with ordinality u(number, position)
            join pg_attribute on attrelid = conrelid and attnum = number),
        (select string_agg(quote_ident(attname), ', ' order by position)
            from unnest(confkey) with ordinality u(number, position)
            join pg_attribute on attrelid = confrelid and attnum = number),
        conrelid = to_regclass($1::text), row_security_active(conrelid)
    from keys where conparentid not in (select oid from keys) order by 1";

pub struct PostgresCatalog {
    client: Client,
}

impl PostgresCatalog {
    pub fn new(client: Client) -> Self {
        Self { client }
    }
}

impl Catalog for PostgresCatalog {
    fn identify_server(&mut self) -> Result<ServerId> {
        let row = run_request(self.client.query_one(SERVER_QUERY, &[]))?;
        let instance: String = row.get(0);
        // The system identifier is null if the user has no permission to read it.
        let cluster = row.get::<_, Option<String>>(1).unwrap_or_else(|| instance.clone());
        Ok(ServerId { instance, cluster, is_replica: row.get(2) })
    }

    fn resolve_relation(&mut self, name: &TableName) -> Result<Relation> {
        let quoted_name = PostgresDialect.quote_table_name(name);
        let row = run_request(
            self.client.query_one(RELATION_QUERY, &[&quoted_name, &name.schema, &name.name]),
        )?;
        let descendants = run_request(self.client.query(DESCENDANTS_QUERY, &[&quoted_name]))?;
        Ok(Relation {
            name: read_table_name(&row),
            definition: row.get(2),
            descendants: descendants.iter().map(read_table_name).collect(),
        })
    }
}

fn read_table_name(row: &Row) -> TableName {
    TableName { schema: row.get(0), name: row.get(1) }
}

pub fn list_tables(client: &Client) -> Result<Vec<String>> {
    let rows = run_request(client.query(TABLES_QUERY, &[]))?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// Counts the rows that this transaction has inserted into the tables that inherit from `table`.
/// Declarative partitions are excluded, because `COPY` counts their rows itself.
pub fn count_inherited_inserts(client: &Client, table: &Table) -> Result<u64> {
    let query = format!(
        "select coalesce(sum(pg_stat_get_xact_tuples_inserted(c.oid)), 0)::bigint
        from ({DESCENDANTS_QUERY}) d join pg_class c on c.oid = to_regclass(format('%I.%I', d.nspname, d.relname))
        where not c.relispartition"
    );
    let row = run_request(client.query_one(&query, &[&table.quoted_name]))?;
    Ok(row.get::<_, i64>(0) as u64)
}

pub fn list_cascading_keys(client: &Client, table: &Table) -> Result<Vec<CascadingKey>> {
    let rows = run_request(client.query(CASCADING_KEYS_QUERY, &[&table.quoted_name]))?;
    let keys = rows.iter().map(|row| CascadingKey {
        child_table: row.get(0),
        child_columns: row.get(1),
        parent_columns: row.get(2),
        is_self_reference: row.get(3),
        has_hidden_rows: row.get(4),
    });
    Ok(keys.collect())
}
