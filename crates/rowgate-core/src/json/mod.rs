//! Parses JSON text into cells, and writes cells as JSON.

pub(crate) mod error_budget;
mod fast_path;
mod lex;
mod object;
mod token;
mod token_index;
pub(crate) mod tree;
mod write;

pub(crate) use fast_path::{KeyFingerprint, find_special_bytes};
pub use lex::{JsonError, Lexer, for_each_member};
pub(crate) use lex::{LexResult, OwnedMember, collect_members, parse_json_tag};
pub(crate) use object::ObjectWriter;
pub use token::Token;
pub use token_index::TokenIndex;
pub use write::{quote_string, write_canonical, write_compact, write_string, write_value};
