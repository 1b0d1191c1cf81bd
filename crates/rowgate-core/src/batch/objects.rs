//! Reads JSON objects into columns.

use std::{ops::Range, sync::Arc};

use jiter::Peek;

use super::{FieldNames, MalformedRecord, Objects, UndeclaredMembers};
use crate::{
    json::{JsonError, KeyFingerprint, LexResult, Lexer, TokenIndex},
    types::{Cell, TextBuffer},
};

const KEY_CACHE_BITS: u32 = 9;

#[derive(Clone, Copy)]
struct ResolvedKey {
    /// The index among the declared names, followed by the undeclared ones.
    name_index: u32,
    /// `u32::MAX` for an undeclared name.
    field_index: u32,
}

/// Distributes the members of a sequence of objects over one column for each declared field.
pub struct ObjectReader<'t> {
    lexer: Lexer<'t>,
    names: &'t FieldNames,
    columns: Vec<Vec<Cell>>,
    unknown: UndeclaredMembers,
    token_index: TokenIndex,
    /// For each name index, the last `generation` in which the name occurred. It detects duplicate keys.
    last_seen: Vec<u32>,
    /// Incremented for each attempt to parse an object.
    generation: u32,
    /// A direct-mapped cache that resolves most short keys without a hash table lookup.
    key_cache: Box<[(KeyFingerprint, ResolvedKey); 1 << KEY_CACHE_BITS]>,
}

impl<'t> ObjectReader<'t> {
    /// Creates a reader for exactly `object_count` objects in `text`.
    pub fn new(text: &'t str, names: &'t FieldNames, object_count: usize) -> Self {
        let empty_entry = (KeyFingerprint::NONE, ResolvedKey { name_index: 0, field_index: 0 });
        let indexed_length = if names.needs_token_index { text.len() } else { 0 };
        Self {
            lexer: Lexer::new(text),
            names,
            columns: vec![vec![Cell::MISSING; object_count]; names.field_count()],
            unknown: UndeclaredMembers {
                end_offsets: Vec::with_capacity(object_count),
                ..UndeclaredMembers::default()
            },
            token_index: TokenIndex::with_text_length(indexed_length),
            last_seen: vec![0; names.name_count()],
            generation: 0,
            key_cache: Box::new([empty_entry; 1 << KEY_CACHE_BITS]),
        }
    }

    /// Reads the object at `span` into the next slot. The slot stays empty on error, or if `span` is `None`.
    #[inline]
    pub fn read_object(&mut self, span: Option<Range<usize>>) -> LexResult<()> {
        let slot = self.unknown.end_offsets.len();
        let mut is_indexed = false;
        if self.names.needs_token_index {
            if !self.names.needs_members
                && let Some(span) = &span
            {
                is_indexed = self.lexer.record_tokens_fast(span, &mut self.token_index);
            }
            self.token_index.end_record(is_indexed);
        }

        let result = match span {
            Some(span) if !is_indexed => self.read_span(span, slot),
            _ => Ok(()),
        };
        self.unknown.end_offsets.push(self.unknown.entries.len() as u32);
        result
    }

    #[inline(always)]
    fn read_span(&mut self, span: Range<usize>, slot: usize) -> LexResult<()> {
        if self.names.field_count() == 0 && !self.names.needs_members {
            return self.lexer.read_value(span).map(drop);
        }
        if self.read_members_fast(&span, slot).is_some() {
            return Ok(());
        }
        self.clear_slot(slot);
        self.read_members(span, slot).inspect_err(|_| self.clear_slot(slot))
    }

    fn clear_slot(&mut self, slot: usize) {
        for column in &mut self.columns {
            column[slot] = Cell::MISSING;
        }
        self.unknown
            .entries
            .truncate(self.unknown.end_offsets.last().map_or(0, |end| *end as usize));
    }

    /// Returns `None` if the fast path declines the object. `slot` may then be partly filled.
    #[inline]
    fn read_members_fast(&mut self, span: &Range<usize>, slot: usize) -> Option<()> {
        self.generation += 1;
        let mut cursor = self.lexer.create_cursor(span);
        if !cursor.consume_byte(b'{')? {
            return None;
        }

        let mut has_next = !cursor.consume_byte(b'}')?;
        while has_next {
            let (start, fingerprint) = cursor.read_key()?;
            let key = match self.key_cache[fingerprint.cache_index(KEY_CACHE_BITS)] {
                (cached, key) if cached == fingerprint && fingerprint.is_exact() => key,
                _ => self.cache_key(fingerprint, start),
            };
            let cell = self.lexer.read_cell_fast(&mut cursor, 1)?;
            if !self.mark_seen(key) {
                return None;
            }
            self.store_cell(key, slot, cell).ok()?;
            has_next = cursor.consume_separator(b'}')?;
        }
        (cursor.offset == span.end).then_some(())
    }

    /// Resolves the key at offset `start`, and caches it under `fingerprint`.
    fn cache_key(&mut self, fingerprint: KeyFingerprint, start: usize) -> ResolvedKey {
        let key = self.resolve_key(&self.lexer.text[start..start + fingerprint.length]);
        self.key_cache[fingerprint.cache_index(KEY_CACHE_BITS)] = (fingerprint, key);
        key
    }

    fn read_members(&mut self, span: Range<usize>, slot: usize) -> LexResult<()> {
        self.generation += 1;
        let mut jiter = self.lexer.create_parser(&span);
        if jiter.peek()? != Peek::Object {
            // A syntax error takes precedence.
            self.lexer.read_value(span)?;
            return Err(Box::new(JsonError::NotAnObject));
        }

        let mut next_name = jiter.known_object()?;
        while let Some(name) = next_name {
            let key = self.resolve_key(name);
            if !self.mark_seen(key) {
                return Err(Box::new(JsonError::DuplicateKey(name.to_owned())));
            }
            let peek = jiter.peek()?;
            let cell = self.lexer.read_cell(&mut jiter, peek, span.start, 1)?;
            self.store_cell(key, slot, cell)?;
            next_name = jiter.next_key()?;
        }
        Ok(jiter.finish()?)
    }

    fn resolve_key(&mut self, name: &str) -> ResolvedKey {
        if let Some((name_index, field_index)) = self.names.find_field(name) {
            return ResolvedKey { name_index: name_index as u32, field_index: field_index as u32 };
        }

        let unknown_names = &mut self.unknown.names;
        let unknown_index = unknown_names.get_index_of(name).unwrap_or_else(|| {
            self.last_seen.push(0);
            unknown_names.insert_full(name.into()).0
        });
        let name_index = (self.names.name_count() + unknown_index) as u32;
        ResolvedKey { name_index, field_index: u32::MAX }
    }

    /// Records an occurrence of `key`, and returns whether it is the first in the current object.
    #[inline(always)]
    fn mark_seen(&mut self, key: ResolvedKey) -> bool {
        let last_seen = &mut self.last_seen[key.name_index as usize];
        std::mem::replace(last_seen, self.generation) != self.generation
    }

    #[inline(always)]
    fn store_cell(&mut self, key: ResolvedKey, slot: usize, cell: Cell) -> LexResult<()> {
        match self.columns.get_mut(key.field_index as usize).map(|column| &mut column[slot]) {
            Some(target) if *target == Cell::MISSING => *target = cell,
            Some(_) => return self.merge_alias_cell(key.field_index as usize, slot, cell),
            None => {
                let unknown_index = key.name_index - self.names.name_count() as u32;
                self.unknown.entries.push((unknown_index, cell));
            }
        }
        Ok(())
    }

    /// Stores `cell` in a field that already has a value under another name. Fails if two non-null values differ.
    #[cold]
    fn merge_alias_cell(&mut self, field_index: usize, slot: usize, cell: Cell) -> LexResult<()> {
        let existing = &mut self.columns[field_index][slot];
        let get_text = |cell| self.lexer.scratch.get_value(cell, self.lexer.text).text;
        if existing.is_absent() {
            *existing = cell;
        } else if !cell.is_absent() && get_text(*existing) != get_text(cell) {
            let field_name = self.names.field_name(field_index).to_owned();
            return Err(Box::new(JsonError::AliasConflict(field_name)));
        }
        Ok(())
    }

    /// Returns the columns, and the decoded strings that must be appended to the batch's text.
    pub fn finish(self) -> (Objects, TextBuffer) {
        let columns = self.columns.into_iter().map(Arc::new).collect();
        (
            Objects { columns, unknown: self.unknown, token_index: self.token_index },
            self.lexer.scratch,
        )
    }
}

/// Parses each of the `records` of `text` that is not in `malformed`, and adds those that fail to `malformed`.
pub fn read_records(
    text: &mut String,
    records: &[Range<u32>],
    malformed: &mut Vec<MalformedRecord>,
    names: &FieldNames,
) -> Objects {
    let mut reader = ObjectReader::new(text, names, records.len());
    let mut previously_malformed = std::mem::take(malformed).into_iter().peekable();
    for (row, span) in records.iter().enumerate() {
        let previous_error = previously_malformed.next_if(|record| record.row == row);
        let span = previous_error.is_none().then_some(span.start as usize..span.end as usize);
        match reader.read_object(span) {
            Ok(()) => malformed.extend(previous_error),
            Err(error) => malformed.push(MalformedRecord { row, reason: error.to_string() }),
        }
    }

    let (objects, decoded_strings) = reader.finish();
    decoded_strings.append_to(text);
    objects
}
