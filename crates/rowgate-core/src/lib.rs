//! Rowgate's validation engine. It performs no I/O.
//!
//! A [`Contract`] compiles to a [`Plan`]. Readers parse input into [`batch::Batch`]es, and the plan
//! evaluates each into a [`Checked`] batch. [`output`] presents its records to writers, and a
//! [`ResultAccumulator`] aggregates the batches into a [`CheckResult`].
//!
//! # Layers
//!
//! Each module imports only from modules that are listed before it.
//!
//! | Module | Contents |
//! |---|---|
//! | [`limits`], `sync`, `secrets`, `diagnostics` | Constants, credential redaction, errors with source spans |
//! | [`types`] | Field types, raw cells, number and date parsing, conversion of one value |
//! | [`formatting`] | Counts, percentages and names in messages |
//! | [`json`] | The JSON lexer and writer |
//! | [`batch`] | Parsed input: records, cells and Arrow columns |
//! | [`contract`] | The contract model and the YAML syntax tree |
//! | [`fields`] | The compiled fields of a contract |
//! | [`convert`] | Conversion of a batch to typed columns |
//! | [`keys`] | Key encoding and key sets for `unique` and `references` |
//! | [`records`] | Row, JSON and Arrow views of records |
//! | [`partition`] | Fields from Hive-style directory names |
//! | [`expression`] | SQL expressions and aggregates |
//! | [`rules`] | Typed constraints and rule kinds: evaluation, SQL form, export and compatibility |
//! | `parser` | The parser of contracts, which validates keys against the registered rules |
//! | [`reference`](mod@reference) | The editor schema and the reference page, generated from the key definitions |
//! | `plan` | The compiled contract, which runs the rules on a batch |
//! | [`result`] | The result of a check, and its accumulation over batches |
//! | [`output`] | Clean records, rejects and violations of a checked batch |

pub mod batch;
pub mod contract;
pub mod convert;
mod diagnostics;
pub mod expression;
pub mod fields;
pub mod formatting;
pub mod json;
pub mod keys;
pub mod limits;
pub mod output;
mod parser;
pub mod partition;
mod plan;
pub mod records;
pub mod reference;
pub mod result;
pub mod rules;
mod secrets;
mod sync;
pub mod types;

pub use contract::Contract;
pub use diagnostics::{ContractError, SourceFile, SourceSpan, find_closest_match};
pub use fields::{Field, FieldId, Fields};
pub use plan::{Checked, DeclaredField, DeclaredRule, Evaluated, Failure, Plan, Refusal};
pub use result::{Baseline, CheckResult, Measurement, PartialResult, ResultAccumulator};
pub use rules::{Batching, FunctionSpec, Host, PythonFunction, PythonRuntime};
pub use secrets::{REDACTED, is_credential_offset, redact_credentials};
pub use sync::lock_mutex;
