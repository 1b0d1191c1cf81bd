//! Parses JSON text into [`Json`] values.

use std::sync::Arc;

use foldhash::HashMap;
use jiter::{Jiter, JiterError, Peek};
use rowgate_core::{json::JsonError, limits::MAX_NESTING_DEPTH};
use smol_str::SmolStr;

use super::{Json, Keys};

/// The maximum number of interned key sets. Objects that are used as maps each have a distinct set.
const MAX_INTERNED_KEY_SETS: usize = 4_096;

/// A JSON parser that interns the key sets of the objects that it reads.
#[derive(Default)]
pub struct Parser {
    /// A stack of the items and member values of the lists and objects that are open.
    value_stack: Vec<Json>,
    /// A stack of the keys of the objects that are open, each prefixed with its `u32` length.
    key_stack: Vec<u8>,
    /// The interned key sets, by their encoding in `key_stack`.
    key_sets: HashMap<Box<[u8]>, Arc<Keys>>,
}

impl Parser {
    /// Parses `text`, which must be exactly one value. An error contains the reason and the
    /// position.
    pub fn parse(&mut self, text: &str) -> Result<Json, String> {
        let mut jiter = Jiter::new(text.as_bytes());
        self.parse_document(&mut jiter)
            .map_err(|error| format!("{error}, at {}", jiter.error_position(jiter.current_index())))
    }

    fn parse_document(&mut self, jiter: &mut Jiter<'_>) -> Result<Json, Box<JsonError>> {
        let peek = jiter.peek()?;
        let value = self.parse_value(jiter, peek, 0)?;
        jiter.finish()?;
        Ok(value)
    }

    fn parse_value(
        &mut self,
        jiter: &mut Jiter<'_>,
        peek: Peek,
        depth: usize,
    ) -> Result<Json, Box<JsonError>> {
        match peek {
            Peek::Null => {
                jiter.known_null()?;
                Ok(Json::Null)
            }
            Peek::True | Peek::False => Ok(Json::Bool(jiter.known_bool(peek)?)),
            Peek::String => Ok(Json::text(jiter.known_str()?)),
            Peek::Array | Peek::Object if depth >= MAX_NESTING_DEPTH => {
                Err(JsonError::TooDeep.into())
            }
            Peek::Array => self.parse_list(jiter, depth),
            Peek::Object => self.parse_object(jiter, depth),
            _ => Ok(Json::Number(parse_number(jiter, peek)?)),
        }
    }

    #[inline]
    fn parse_list(&mut self, jiter: &mut Jiter<'_>, depth: usize) -> Result<Json, Box<JsonError>> {
        let values_start = self.value_stack.len();
        let mut next_item = jiter.known_array()?;
        while let Some(peek) = next_item {
            let item = self.parse_value(jiter, peek, depth + 1)?;
            self.value_stack.push(item);
            next_item = jiter.array_step()?;
        }
        Ok(self.value_stack.drain(values_start..).collect())
    }

    #[inline]
    fn parse_object(
        &mut self,
        jiter: &mut Jiter<'_>,
        depth: usize,
    ) -> Result<Json, Box<JsonError>> {
        let values_start = self.value_stack.len();
        let keys_start = self.key_stack.len();
        let mut next_key = jiter.known_object()?;
        while let Some(key) = next_key {
            self.key_stack.extend_from_slice(&(key.len() as u32).to_le_bytes());
            self.key_stack.extend_from_slice(key.as_bytes());
            let peek = jiter.peek()?;
            let value = self.parse_value(jiter, peek, depth + 1)?;
            self.value_stack.push(value);
            next_key = jiter.next_key()?;
        }

        let keys = self.intern_keys(keys_start)?;
        self.key_stack.truncate(keys_start);
        Ok(Json::Object(keys, self.value_stack.drain(values_start..).collect()))
    }

    /// Returns the set of the keys in `key_stack` from offset `start`. Fails on a duplicate key.
    fn intern_keys(&mut self, start: usize) -> Result<Arc<Keys>, Box<JsonError>> {
        let encoded_keys = &self.key_stack[start..];
        if let Some(keys) = self.key_sets.get(encoded_keys) {
            return Ok(keys.clone());
        }

        let mut keys = Keys::default();
        let mut remaining = encoded_keys;
        while let Some((length, after_length)) = remaining.split_first_chunk() {
            let (key, after_key) = after_length.split_at(u32::from_le_bytes(*length) as usize);
            remaining = after_key;
            let key = String::from_utf8_lossy(key);
            if !keys.insert(SmolStr::new(&key)) {
                return Err(JsonError::DuplicateKey(key.into_owned()).into());
            }
        }

        let keys = Arc::new(keys);
        if self.key_sets.len() < MAX_INTERNED_KEY_SETS {
            self.key_sets.insert(encoded_keys.into(), keys.clone());
        }
        Ok(keys)
    }
}

fn parse_number(jiter: &mut Jiter<'_>, peek: Peek) -> Result<SmolStr, JiterError> {
    let digits = jiter.known_number_bytes(peek)?;
    Ok(SmolStr::new(str::from_utf8(digits).unwrap_or_default()))
}
