//! Loads, output identity and the commit protocol.

mod commit;
mod files;
mod identity;
mod replace;
mod time_zones;
mod values;

use crate::{databases::load_records, servers::Database};

fn count_rows(database: &Database, table: &str) -> u64 {
    database.run_sql(&format!("select count(*) from {table}"))[0].parse().unwrap()
}
