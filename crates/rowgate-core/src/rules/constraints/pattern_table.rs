//! A pattern's DFA as a transition table, for searching several short values at once.
//!
//! Each transition of one search depends on the previous one, so a core can interleave four searches
//! at little extra cost. The table covers only ASCII, which keeps it small. Other text falls back
//! to the full search.

use arrow::buffer::BooleanBuffer;
use indexmap::IndexSet;
use regex_automata::{hybrid::dfa::DFA, util::start};

use crate::convert::Values;

// The first three states are absorbing. The DFA's own states follow them.
const NO_MATCH: u8 = 0;
const MATCH: u8 = 1;
const UNDECIDED: u8 = 2;
const START: u8 = 3;

/// The input byte that marks the end of a value. It never occurs in UTF-8.
const END_OF_VALUE: u8 = 0xff;
const LANE_COUNT: usize = 4;
/// The length in bytes of the longest value that the table searches.
const BLOCK_SIZE: usize = 64;

/// The next state, indexed by the current state and the input byte.
pub(super) struct AsciiTable(Box<[[u8; 256]; 256]>);

impl AsciiTable {
    /// Returns `None` if `pattern` has too many states.
    pub fn new(pattern: &str) -> Option<Self> {
        let config = DFA::config().unicode_word_boundary(true);
        let dfa = DFA::builder().configure(config).build(pattern).ok()?;
        let mut cache = dfa.create_cache();
        let mut states =
            IndexSet::from([dfa.start_state(&mut cache, &start::Config::new()).ok()?]);

        let mut table: Box<[[u8; 256]; 256]> = vec![[UNDECIDED; 256]; 256].try_into().ok()?;
        table[usize::from(NO_MATCH)] = [NO_MATCH; 256];
        table[usize::from(MATCH)] = [MATCH; 256];

        let mut state_index = 0;
        while let Some(&state) = states.get_index(state_index) {
            let transitions = table.get_mut(usize::from(START) + state_index)?;
            for byte in 0..128 {
                let next_state = dfa.next_state(&mut cache, state, byte).ok()?;
                transitions[usize::from(byte)] = if next_state.is_match() {
                    MATCH
                } else if next_state.is_dead() {
                    NO_MATCH
                } else {
                    u8::try_from(usize::from(START) + states.insert_full(next_state).0).ok()?
                };
            }
            let matches_at_end = dfa.next_eoi_state(&mut cache, state).ok()?.is_match();
            transitions[usize::from(END_OF_VALUE)] = if matches_at_end { MATCH } else { NO_MATCH };

            // Clearing the cache invalidates every state ID.
            if cache.clear_count() > 0 {
                return None;
            }
            state_index += 1;
        }
        Some(Self(table))
    }

    /// Returns a mask of the values that match, calling `full_search` for those the table cannot decide.
    pub fn search(
        &self,
        values: Values<'_>,
        mut full_search: impl FnMut(&[u8]) -> bool,
    ) -> BooleanBuffer {
        let cells = values.column.cells.as_slice();
        let text = values.data.batch.text.as_str();

        let mut final_states = Vec::with_capacity(cells.len());
        for group in cells.as_chunks::<LANE_COUNT>().0 {
            let mut blocks = [[END_OF_VALUE; BLOCK_SIZE + 1]; LANE_COUNT];
            let mut states = [START; LANE_COUNT];
            let mut max_length = 0;
            for (lane, cell) in group.iter().enumerate() {
                let Some(block) = cell.padded_block::<BLOCK_SIZE>(text) else {
                    states[lane] = UNDECIDED;
                    continue;
                };
                blocks[lane][..BLOCK_SIZE].copy_from_slice(block);
                blocks[lane][cell.span().len()] = END_OF_VALUE;
                max_length = max_length.max(cell.span().len());
            }

            let advance_lanes = |states: [u8; LANE_COUNT], offset: usize| {
                std::array::from_fn(|lane| {
                    self.0[usize::from(states[lane])][usize::from(blocks[lane][offset])]
                })
            };
            final_states.extend((0..max_length.min(BLOCK_SIZE) + 1).fold(states, advance_lanes));
        }
        final_states.resize(cells.len(), UNDECIDED);

        BooleanBuffer::collect_bool(cells.len(), |slot| match final_states[slot] {
            UNDECIDED => full_search(cells[slot].bytes(text)),
            state => state == MATCH,
        })
    }
}
