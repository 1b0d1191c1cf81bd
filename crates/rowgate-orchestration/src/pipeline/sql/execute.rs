//! Executes a [`Query`] with DataFusion, and writes its result to a file.

use std::{fs::File, io::BufWriter, path::Path, sync::Arc};

use arrow::{
    datatypes::{DataType, Field, Schema},
    ipc::writer::StreamWriter,
};
use datafusion::{
    error::DataFusionError,
    execution::{SessionStateBuilder, memory_pool::FairSpillPool, runtime_env::RuntimeEnvBuilder},
    physical_optimizer::optimizer::PhysicalOptimizer,
    prelude::{SQLOptions, SessionConfig, SessionContext},
};
use futures_util::TryStreamExt;
use rowgate::{Error, Resources};
use rowgate_core::{
    contract::Variables,
    expression::{
        bind_variables, create_query_planners, format_datafusion_error, list_scalar_functions,
        redact_quoted_values,
    },
    limits::STACK_BYTES,
};

use super::{
    Query,
    join_order::SmallerSideFirst,
    table::{Table, cast_to_batch},
};
use crate::pipeline::dataset::Dataset;

/// The divisor of the memory limit that yields DataFusion's share. The rest is for reading and
/// writing.
const MEMORY_DIVISOR: usize = 3;

/// The batch size is the memory budget divided by this, within the bounds below.
const MEMORY_BYTES_PER_BATCH_ROW: usize = 16 << 10;
const MIN_BATCH_ROWS: usize = 256;
const MAX_BATCH_ROWS: usize = 8_192;

const MAX_SORT_RESERVATION_BYTES: usize = 10 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum JoinStrategy {
    /// Faster, but one side must fit in memory.
    Hash,
    /// Slower, but able to spill to disk.
    SortMerge,
}

impl Query {
    /// Runs the query over the named `datasets`, writes its rows to `output_path` as an Arrow IPC
    /// stream, and returns the row count.
    pub fn run(
        &self,
        datasets: &[(&str, Arc<Dataset>)],
        variables: &Variables,
        resources: &Resources,
        output_path: &Path,
    ) -> Result<u64, Error> {
        let sql = bind_variables(self.node.text()?, variables, false)?;
        let mut tables = Vec::new();
        for (name, dataset) in datasets {
            tables.push(Table::open(name, dataset, self.identifiers.as_deref(), resources)?);
        }

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(resources.thread_count())
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(|source| Error::System {
                context: "cannot start the threads of the query engine".to_owned(),
                source,
            })?;
        let execute = |join_strategy| {
            runtime.block_on(async {
                let session = create_session(join_strategy, resources)?;
                for table in &tables {
                    table.register(&session)?;
                }
                write_query_result(&session, &sql, resources, output_path).await
            })
        };

        let mut result = execute(JoinStrategy::Hash);
        if let Err(error) = &result
            && matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
        {
            tracing::info!("the query exceeded its memory; retrying with sort-merge joins");
            result = execute(JoinStrategy::SortMerge);
        }
        result.map_err(|error| self.convert_error(&error, &tables))
    }

    fn convert_error(&self, error: &DataFusionError, tables: &[Table]) -> Error {
        let message = format_datafusion_error(error);
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Error::InvalidUsage(
                "the query requires more than its share of --memory; raise --memory".to_owned(),
            ),
            DataFusionError::SchemaError(..)
                if let Some(table) = tables.iter().find(|table| !table.has_columns()) =>
            {
                Error::InvalidUsage(format!(
                    "{message} `{}` may have no records, and so no columns; pass it through a \
                     `check` stage to add the contract's columns",
                    table.name()
                ))
            }
            DataFusionError::External(_) | DataFusionError::IoError(_) => {
                Error::Evaluation(message.into())
            }
            // These errors may quote values from the data.
            DataFusionError::ArrowError(..) | DataFusionError::Execution(_) => {
                let message = redact_quoted_values(&message);
                self.node.error(format!("the query failed: {message}")).into()
            }
            _ => self.node.error(format!("the query cannot run: {message}")).into(),
        }
    }
}

fn create_session(
    join_strategy: JoinStrategy,
    resources: &Resources,
) -> Result<SessionContext, DataFusionError> {
    let memory_bytes = resources.memory_bytes() / MEMORY_DIVISOR;
    let runtime_environment = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(memory_bytes)))
        .with_temp_file_path(resources.temp_dir())
        .with_max_temp_directory_size(u64::MAX)
        .build_arc()?;

    let mut optimizer_rules = PhysicalOptimizer::new().rules;
    optimizer_rules.insert(0, Arc::new(SmallerSideFirst));

    let state = SessionStateBuilder::new()
        .with_config(build_session_config(join_strategy, memory_bytes))
        .with_runtime_env(runtime_environment)
        .with_default_features()
        .with_expr_planners(create_query_planners())
        .with_scalar_functions(list_scalar_functions())
        .with_physical_optimizer_rules(optimizer_rules)
        .build();
    Ok(SessionContext::new_with_state(state))
}

fn build_session_config(join_strategy: JoinStrategy, memory_bytes: usize) -> SessionConfig {
    // One partition makes the order of rows, and of the terms of float sums, deterministic.
    // DataFusion plans a sort-merge join only if there are several.
    let partition_count = match join_strategy {
        JoinStrategy::Hash => 1,
        JoinStrategy::SortMerge => 2,
    };
    let batch_rows =
        (memory_bytes / MEMORY_BYTES_PER_BATCH_ROW).clamp(MIN_BATCH_ROWS, MAX_BATCH_ROWS);
    let mut config =
        SessionConfig::new().with_target_partitions(partition_count).with_batch_size(batch_rows);

    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.enable_ident_normalization = false;
    options.optimizer.prefer_hash_join = join_strategy == JoinStrategy::Hash;
    options.execution.sort_spill_reservation_bytes =
        (memory_bytes / 16).min(MAX_SORT_RESERVATION_BYTES);
    config
}

async fn write_query_result(
    session: &SessionContext,
    sql: &str,
    resources: &Resources,
    output_path: &Path,
) -> Result<u64, DataFusionError> {
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let mut batches = session.sql_with_options(sql, read_only).await?.execute_stream().await?;
    let schema = Arc::new(build_output_schema(&batches.schema())?);

    let mut writer = StreamWriter::try_new(BufWriter::new(File::create(output_path)?), &schema)?;
    let mut row_count = 0;
    while let Some(batch) = batches.try_next().await? {
        resources
            .cancellation
            .check_cancelled()
            .map_err(|error| DataFusionError::External(error.into()))?;
        writer.write(&cast_to_batch(batch.columns(), &schema, batch.num_rows())?)?;
        row_count += batch.num_rows() as u64;
    }
    writer.finish()?;
    Ok(row_count)
}

/// Makes each field of `schema` nullable and storable. Fails if two fields have the same name.
fn build_output_schema(schema: &Schema) -> Result<Schema, DataFusionError> {
    let mut fields: Vec<Field> = Vec::new();
    for field in schema.fields() {
        let name = field.name();
        if fields.iter().any(|earlier| earlier.name() == name) {
            return Err(DataFusionError::Plan(format!(
                "two columns have the name `{name}`; rename one with `as`"
            )));
        }
        let output_field = Field::new(name, to_storable_type(field.data_type()), true);
        fields.push(output_field.with_metadata(field.metadata().clone()));
    }
    Ok(Schema::new(fields))
}

/// Maps `data_type` to a type that every output format supports.
fn to_storable_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::Decimal256(_, scale @ ..=38) => DataType::Decimal128(38, *scale),
        DataType::UInt64 => DataType::Int64,
        _ => data_type.clone(),
    }
}
