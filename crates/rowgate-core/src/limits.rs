//! The limits on input size. `docs/guarantees.md` lists them for users.

/// The maximum size of a record, in bytes.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// The maximum nesting depth of objects and lists in a record or a contract.
pub const MAX_NESTING_DEPTH: usize = 128;

/// The maximum number of columns in an input or output table.
pub const MAX_COLUMNS: usize = 16_384;

/// The maximum number of unknown field names in a result. Further names share one counter.
pub const MAX_UNKNOWN_FIELD_NAMES: usize = 1_000;

/// The maximum number of values in one contract file, after YAML aliases are expanded.
pub const MAX_CONTRACT_VALUES: usize = 1_000_000;

/// The maximum size of a contract or schema file, in bytes.
pub const MAX_CONTRACT_BYTES: usize = 32 << 20;

/// The maximum depth of a SQL expression. Each operator in a chain of `and` or `+` adds a level.
pub const MAX_SQL_DEPTH: usize = 200;

/// The maximum number of keywords, identifiers and operators in a SQL expression. Literals and commas do not count.
pub const MAX_SQL_TOKENS: usize = 4_000;

/// The maximum number of operands in a SQL expression, including those that rewrites such as `coalesce` duplicate.
pub const MAX_SQL_OPERANDS: usize = 10_000;

/// The maximum size of a batch's text with its computed values, because cells have 32-bit offsets.
pub const MAX_BATCH_TEXT_BYTES: usize = 1 << 30;

/// The maximum nesting depth of XML elements. Within a record, [`MAX_NESTING_DEPTH`] also applies.
pub const MAX_XML_DEPTH: usize = 1_024;

/// The maximum bytes that XML entity expansion may add, beyond ten times the bytes read so far.
pub const MAX_ENTITY_EXPANSION_BYTES: usize = 1 << 20;

/// The maximum number of groups that a stored `aggregate` validation compares.
pub const MAX_GROUPS: usize = 100_000;

/// The stack size of a thread, sufficient for the nesting limits. Only the pages in use take memory.
pub const STACK_BYTES: usize = 32 << 20;

/// The target size of an input chunk, which keeps a batch in the per-core cache through every stage.
pub const CHUNK_BYTES: usize = 256 << 10;
