//! Encodes the values that `unique` and `references` compare as keys, which are equal if and only if the values are.

mod encode;
mod set;

pub use encode::{Keys, write_untyped_key};
pub use set::KeySet;

/// The keys that one rule extracted from one batch, to be looked up among those of earlier batches.
#[derive(Debug)]
pub struct KeyLookup {
    pub(crate) rule_index: usize,
    pub(crate) check_index: usize,
    /// The keys, in slot order.
    pub keys: Keys,
    /// The slot of each key.
    pub slots: Vec<u32>,
    /// The indexes in `keys` of the keys that fail the rule. The owner of the key sets fills it in.
    pub failed_indexes: Vec<u32>,
}
