//! The steps before conversion, in order: `null_values`, `normalize`, `map` and `default`.

use std::{borrow::Cow, sync::Arc};

use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;
use wide::u8x16;

use super::Literal;
use crate::{
    contract::{FieldSpec, Normalizer},
    diagnostics::ContractError,
    types::{Cell, Cells, ConversionOptions, Tag, TextBuffer, Value},
};

/// Rewrites the raw cells of one field before they are converted.
#[derive(Debug)]
pub struct Preprocessor {
    conversion: ConversionOptions,
    null_values: Vec<String>,
    normalizers: Vec<Normalizer>,
    /// Maps each key of `map` to the index of its replacement in `literals`.
    replacement_indexes: HashMap<String, usize>,
    /// The index of the default in `literals`.
    default_index: Option<usize>,
    literals: Vec<Literal>,
}

impl Preprocessor {
    /// Compiles the steps of `spec`. `global_null_values` is the contract's `read.null_values`.
    pub(crate) fn new(
        spec: &FieldSpec,
        conversion: &ConversionOptions,
        global_null_values: &[String],
    ) -> Result<Self, ContractError> {
        let literal_nodes = spec.map.iter().map(|entry| &entry.value).chain(&spec.default);
        let literals =
            literal_nodes.map(|node| conversion.parse_literal(node)).collect::<Result<_, _>>()?;
        let replacement_indexes =
            spec.map.iter().enumerate().map(|(index, entry)| (entry.key.clone(), index)).collect();
        Ok(Self {
            conversion: conversion.clone(),
            null_values: [&spec.null_values, global_null_values].concat(),
            normalizers: spec.normalize.clone(),
            replacement_indexes,
            default_index: spec.default.is_some().then_some(spec.map.len()),
            literals,
        })
    }

    /// Returns whether the field has no preprocessing steps.
    pub fn is_noop(&self) -> bool {
        self.null_values.is_empty() && self.normalizers.is_empty() && self.literals.is_empty()
    }

    pub(crate) fn has_normalization(&self) -> bool {
        !self.normalizers.is_empty()
    }

    /// Returns the values that `map` and `default` can substitute.
    pub(crate) fn literals(&self) -> &[Literal] {
        &self.literals
    }

    /// Rewrites `cells`, and appends any new values to the batch's `text`.
    ///
    /// If there is a `parent_mask`, the default fills only its slots.
    pub(crate) fn apply(
        &self,
        cells: &mut Cells,
        text: &mut String,
        parent_mask: Option<&BooleanBuffer>,
    ) {
        if self.is_noop() {
            return;
        }

        let mut buffer = TextBuffer::appending_to(text);
        let cells = Arc::make_mut(cells).as_mut_slice();
        if !self.null_values.is_empty()
            || self.has_normalization()
            || !self.replacement_indexes.is_empty()
        {
            self.rewrite_cells(cells, text, &mut buffer);
        }
        if let Some(default_index) = self.default_index {
            self.fill_default(&self.literals[default_index], cells, text, &mut buffer);
            if let Some(parent_mask) = parent_mask {
                for slot in (!parent_mask).set_indices() {
                    cells[slot] = Cell::MISSING;
                }
            }
        }
        buffer.append_to(text);
    }

    /// Replaces the absent and blank `cells` with `default`.
    fn fill_default(
        &self,
        default: &Literal,
        cells: &mut [Cell],
        text: &str,
        buffer: &mut TextBuffer,
    ) {
        let default_cell = buffer.push_cell(default.tag, &default.text);
        let untyped_tags = Tag::build_mask(Tag::is_untyped);
        for cell in cells {
            let is_blank = untyped_tags >> cell.tag_code() & 1 == 1
                && self.conversion.is_blank(buffer.get_value(*cell, text));
            *cell =
                std::hint::select_unpredictable(cell.is_absent() | is_blank, default_cell, *cell);
        }
    }

    /// Applies `null_values`, `normalize` and `map` to the scalar `cells`.
    fn rewrite_cells(&self, cells: &mut [Cell], text: &str, buffer: &mut TextBuffer) {
        // Each replacement is written to `buffer` once.
        let mut replacement_cells = HashMap::default();
        for cell in cells.iter_mut().filter(|cell| !cell.is_absent() && !cell.tag().is_nested()) {
            if self.null_values.iter().any(|null_value| null_value.as_bytes() == cell.bytes(text)) {
                *cell = Cell::NULL;
                continue;
            }
            if self.normalizers.iter().any(|normalizer| may_change_cell(*normalizer, *cell, text))
                && cell.tag().is_textual()
            {
                *cell = self.normalize_cell(*cell, cell.value(text), buffer);
            }
            if !self.replacement_indexes.is_empty()
                && let Some(&index) =
                    self.replacement_indexes.get(buffer.get_value(*cell, text).text)
            {
                let literal = &self.literals[index];
                *cell = *replacement_cells
                    .entry(index)
                    .or_insert_with(|| buffer.push_cell(literal.tag, &literal.text));
            }
        }
    }

    /// Returns a cell for the normalized `value`, or `cell` itself if normalization changes nothing.
    fn normalize_cell(&self, cell: Cell, value: Value<'_>, buffer: &mut TextBuffer) -> Cell {
        let mut text = Cow::Borrowed(value.text);
        for normalizer in &self.normalizers {
            text = Cow::Owned(match normalizer {
                Normalizer::Trim => text.trim().to_owned(),
                Normalizer::Lower => text.to_lowercase(),
                Normalizer::Upper => text.to_uppercase(),
                Normalizer::Nfc => text.nfc().collect(),
            });
        }
        if text == value.text { cell } else { buffer.push_cell(value.tag, &text) }
    }
}

/// Returns false if `normalizer` cannot change `cell`. It does not allocate.
#[inline(always)]
fn may_change_cell(normalizer: Normalizer, cell: Cell, text: &str) -> bool {
    // A case conversion changes only non-ASCII bytes, and the 26 letters from `first_letter`.
    let first_letter = match normalizer {
        Normalizer::Trim => return cell.text(text).trim().len() < cell.span().len(),
        Normalizer::Nfc => return !cell.bytes(text).is_ascii(),
        Normalizer::Lower => b'A',
        Normalizer::Upper => b'a',
    };
    let Some(block) = cell.padded_block(text) else {
        return cell
            .bytes(text)
            .iter()
            .any(|byte| !byte.is_ascii() || byte.wrapping_sub(first_letter) < 26);
    };

    let bytes = u8x16::from_array(*block);
    let letter_indexes = bytes - u8x16::splat(first_letter);
    let is_letter = letter_indexes.min(u8x16::splat(25)).simd_eq(letter_indexes);
    (bytes | is_letter).to_bitmask() & ((1 << cell.span().len()) - 1) != 0
}
