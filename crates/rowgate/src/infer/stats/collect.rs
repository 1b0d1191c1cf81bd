//! Collects the statistics of one batch.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{fast::RandomState, quality::FixedState};
use indexmap::IndexMap;
use rowgate_core::{
    batch::{Batch, Body, FieldNames},
    formatting::truncate_text,
    json::{Lexer, for_each_member},
    limits,
    types::{Tag, Value, number::parse_small_decimal},
};

use super::{FieldStats, MAX_MEMBERS, ProfilingContext, SourceType, TemporalKey, Uniqueness};
use crate::{
    infer::{
        personal::is_personal_value,
        text_formats::{
            MAX_NULL_MARKER_BYTES, NULL_MARKERS, NumberLocale, detect_time_format,
            matches_date_format, matches_string_format,
        },
    },
    scan::{
        BatchColumn, ColumnStorage, get_undeclared_members,
        lattice::{DigitCounts, InferredType, TypeClass},
    },
};

/// The contents of values that are nested more deeply than this are not profiled.
const MAX_DEPTH: usize = 12;

const MAX_EXAMPLE_CHARS: usize = 30;

/// The maximum length of a localized number. It is inferred as a float, which cannot represent a
/// longer number exactly.
const MAX_LOCALIZED_NUMBER_BYTES: usize = 15;

/// A value as a hash map key. Only its text is hashed, because its tag seldom differs.
#[derive(PartialEq, Eq)]
struct ValueKey<'a>(Value<'a>);

impl Hash for ValueKey<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0.text.as_bytes());
    }
}

impl FieldStats {
    /// Returns the statistics of the records of `batch`, as objects whose members are the columns.
    pub fn from_batch(batch: &mut Batch, context: &ProfilingContext) -> Self {
        let columns = BatchColumn::list_all(batch, &FieldNames::default());
        let row_mask = batch.readable_mask();
        let mut root = Self { count: row_mask.count_set_bits() as u64, ..Self::default() };
        if columns.len() > limits::MAX_COLUMNS {
            root.is_map = true;
            return root;
        }

        let mut column_stats = Vec::with_capacity(columns.len());
        for (position, column) in columns.iter().enumerate() {
            let mut stats = Self::for_column(column, position == 0, batch);
            if let ColumnStorage::Table(_) = column.storage {
                let cells = column.load_cells(batch);
                let values = row_mask
                    .set_indices()
                    .map(|row_index| BatchColumn::get_value(batch, cells[row_index]));
                stats.add_column(values, context);
            }
            column_stats.push(stats);
        }

        // No field is declared, so a member index is also a column index.
        for row_index in 0..batch.len() {
            for (member_index, cell) in get_undeclared_members(batch, row_index) {
                let value = BatchColumn::get_value(batch, *cell);
                column_stats[*member_index as usize].add_value(value, 1, 0, context);
            }
        }

        let is_table = matches!(batch.body, Body::Table(_));
        root.members = columns.into_iter().map(|column| column.name).zip(column_stats).collect();
        root.members.retain(|_, stats| is_table || stats.count > 0);
        root.class_counts[TypeClass::Object as usize] = root.count;
        root
    }

    /// Returns the statistics that the name and the type of `column` determine.
    fn for_column(column: &BatchColumn, is_first: bool, batch: &Batch) -> Self {
        let mut stats = Self::default();
        if is_first || is_key_name(&column.name) {
            stats.uniqueness = Uniqueness::Fingerprints(Vec::new());
        }
        if let Some(array) = column.get_array(batch)
            && !batch.is_empty()
        {
            stats.source_type = SourceType::Uniform(array.data_type().clone());
        }
        if let (ColumnStorage::Table(index), Body::Table(table)) = (&column.storage, &batch.body) {
            stats.is_unnamed = table.layout.is_unnamed[*index];
            stats.is_code = table.typed.is_none() && is_code_name(&column.name);
        }
        stats
    }

    /// Adds `values`. While enough of them repeat, each distinct value is classified only once.
    fn add_column<'a>(
        &mut self,
        mut values: impl Iterator<Item = Value<'a>>,
        context: &ProfilingContext,
    ) {
        let mut distinct_counts: IndexMap<ValueKey<'_>, u64, _> =
            IndexMap::with_capacity_and_hasher(512, RandomState::default());
        let mut value_count = 0;
        while distinct_counts.len() < 256 + value_count / 2
            && let Some(value) = values.next()
        {
            value_count += 1;
            if value.tag.is_nested() {
                self.add_value(value, 1, 0, context);
            } else {
                *distinct_counts.entry(ValueKey(value)).or_default() += 1;
            }
        }

        for (ValueKey(value), count) in distinct_counts {
            self.add_value(value, count, 0, context);
        }
        for value in values {
            self.add_value(value, 1, 0, context);
        }
    }

    /// Adds `count` occurrences of `value`, at nesting level `depth`. For a nested value, `count`
    /// must be 1.
    #[inline]
    fn add_value(
        &mut self,
        value: Value<'_>,
        count: u64,
        depth: usize,
        context: &ProfilingContext,
    ) {
        let Value { tag, text } = value;
        if tag == Tag::Missing {
            return;
        }
        self.count += count;

        let null_values = &context.read_options.null_values;
        if tag == Tag::Null || (tag.is_textual() && null_values.iter().any(|null| null == text)) {
            self.null_count += count;
        } else if tag.is_nested() {
            self.add_nested(value, depth, context);
        } else if tag == Tag::Error {
            self.add_error_values([text.to_owned()]);
            self.null_count += count;
        } else {
            self.add_scalar(value, count, context);
        }
    }

    #[inline]
    fn add_scalar(
        &mut self,
        Value { tag, text }: Value<'_>,
        count: u64,
        context: &ProfilingContext,
    ) {
        let trimmed = if tag.is_untyped() { text.trim_ascii() } else { text };
        let Some(&first_byte) = trimmed.as_bytes().first() else {
            self.empty_count += count;
            self.empty_string_count += count * u64::from(!tag.is_untyped());
            return;
        };

        self.is_personal = self.is_personal || is_personal_value(trimmed);
        self.has_padding |= trimmed.len() < text.len();
        self.string_count += count * u64::from(tag.is_string());
        self.boolean_count += count * u64::from(tag == Tag::Bool);

        // Of the values that start with a letter, only `true` and `false` are not strings.
        let is_word = first_byte.is_ascii_alphabetic() && !matches!(first_byte | 0x20, b't' | b'f');
        let small_decimal = if is_word { None } else { parse_small_decimal(trimmed.as_bytes()) };
        let trimmed_value = Value::new(tag, trimmed);
        if let Some((unscaled, scale)) = small_decimal {
            self.add_small_decimal(trimmed_value, unscaled, scale, count);
        } else if !is_word && let Some(class) = self.classify_value(trimmed_value) {
            self.count_class(class, trimmed, count);
        } else {
            self.add_text(trimmed_value, count);
        }

        self.add_length(text);
        self.count_value(text, count);
        if let Uniqueness::Fingerprints(fingerprints) = &mut self.uniqueness {
            let fingerprint = match small_decimal {
                Some((integer, 0)) => integer,
                _ => FixedState::default().hash_one(trimmed) as i64,
            };
            fingerprints.push(fingerprint);
            if count > 1 {
                fingerprints.push(fingerprint);
            }
        }
        if context.needs_sketches {
            self.sketches.get_or_insert_default().add_value(text, count);
        }
    }

    #[inline]
    fn add_length(&mut self, text: &str) {
        let [min, max] = self.length_range.get_or_insert([usize::MAX, 0]);
        // Characters are counted only if they could extend the range.
        if text.len() > *max || text.len() < *min || !text.is_ascii() {
            let length = text.chars().count();
            *min = length.min(*min);
            *max = length.max(*max);
        }
    }

    #[inline]
    fn count_class(&mut self, class: TypeClass, text: &str, count: u64) {
        self.class_counts[class as usize] += count;
        self.examples[class as usize].get_or_insert_with(|| truncate_text(text, MAX_EXAMPLE_CHARS));
    }

    /// The fast path for a `value` that [`parse_small_decimal`] has parsed.
    #[inline]
    fn add_small_decimal(&mut self, value: Value<'_>, unscaled: i64, scale: usize, count: u64) {
        let Value { tag, text } = value;
        let punctuation_count = usize::from(scale > 0) + usize::from(text.starts_with('-'));
        let integer_digits = text.len() - scale - punctuation_count;
        let number = unscaled as f64 / 10u64.pow(scale as u32) as f64;

        let is_ambiguous =
            scale == 3 && integer_digits <= 3 && unscaled.abs() >= 1000 && tag.is_untyped();
        if is_ambiguous {
            self.ambiguous_count += count;
            self.ambiguous_range.add(number, text);
            let localized = &mut self.localized[NumberLocale::DecimalComma as usize];
            localized.count += count;
            localized.range.add(unscaled as f64, text);
        } else {
            self.number_range.add(number, text);
        }

        self.add_digits(DigitCounts { integer_digits: integer_digits as i64, scale: scale as i64 });
        self.count_class(if scale == 0 { TypeClass::Int } else { TypeClass::Decimal }, text, count);
    }

    #[inline]
    fn add_digits(&mut self, digits: DigitCounts) {
        self.digits.join(digits);
        if digits.scale != 0 {
            self.add_scale(digits.scale);
        }
    }

    /// Returns the class of a value and adds it to that class's range, or returns `None` for text.
    #[inline]
    fn classify_value(&mut self, Value { tag, text }: Value<'_>) -> Option<TypeClass> {
        // A contract converts typed strings too, so classify them as untyped text.
        let tag = if tag.is_string() { Tag::Quoted } else { tag };
        let inferred = InferredType::from_value(Value::new(tag, text));

        match inferred.only_class()? {
            TypeClass::Int | TypeClass::Decimal | TypeClass::Float => {
                self.classify_number(text, inferred)
            }
            TypeClass::Bool => (text.trim_ascii() == text).then_some(TypeClass::Bool),
            class @ (TypeClass::Date | TypeClass::Timestamp | TypeClass::Time) => {
                self.temporal_range.add(build_temporal_key(text), text);
                Some(class)
            }
            TypeClass::String | TypeClass::Object | TypeClass::List => None,
        }
    }

    /// Refines the class of the number `text` by its notation: one with an exponent is a float, and
    /// one with a point is not an integer. Returns `None` if it is outside the range of a float.
    fn classify_number(&mut self, text: &str, inferred: InferredType) -> Option<TypeClass> {
        let has_exponent = text.contains(['e', 'E']);
        let number = text.parse::<f64>().ok()?;
        if !(number.is_normal() || (number == 0.0 && !has_exponent)) {
            return None;
        }
        self.number_range.add(number, text);
        if has_exponent || inferred.contains(TypeClass::Float) {
            return Some(TypeClass::Float);
        }

        let scale = inferred.digits.scale.max(text.contains('.').into());
        self.add_digits(DigitCounts { scale, ..inferred.digits });
        Some(if text.parse::<i64>().is_ok() { TypeClass::Int } else { TypeClass::Decimal })
    }

    /// Adds text that is a null marker, or a string that may have one of the known formats.
    fn add_text(&mut self, Value { tag, text }: Value<'_>, count: u64) {
        if text.len() <= MAX_NULL_MARKER_BYTES
            && let Some(marker_index) = NULL_MARKERS.iter().position(|marker| *marker == text)
        {
            self.null_marker_counts[marker_index] += count;
            return;
        }
        self.count_class(TypeClass::String, text, count);
        if text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
            self.leading_zero_count += count;
        }

        // A format that most texts of this batch have failed is not tried again.
        let attempt_count = self.format_attempts;
        self.format_attempts += 1;
        let is_candidate = |match_count: u64| attempt_count < 8 + 2 * match_count;

        for (format_index, match_count) in self.format_counts.iter_mut().enumerate() {
            if is_candidate(*match_count) && matches_string_format(format_index, text) {
                *match_count += count;
            }
        }
        self.match_date_formats(text, count, is_candidate);
        if tag.is_untyped() {
            self.match_number_locales(text, count, is_candidate);
        }
    }

    /// `is_candidate` receives a format's match count, and returns whether to try that format.
    fn match_date_formats(&mut self, text: &str, count: u64, is_candidate: impl Fn(u64) -> bool) {
        if !self.date_format_counts.iter().any(|match_count| is_candidate(*match_count)) {
            return;
        }
        let Some(time_index) = detect_time_format(text) else { return };

        let mut buffer = String::new();
        for (date_index, match_count) in self.date_format_counts.iter_mut().enumerate() {
            if is_candidate(*match_count)
                && matches_date_format(date_index, time_index, text, &mut buffer)
            {
                *match_count += count;
                self.has_time_format[time_index] = true;
            }
        }
    }

    /// `is_candidate` receives a locale's match count, and returns whether to try that locale.
    fn match_number_locales(&mut self, text: &str, count: u64, is_candidate: impl Fn(u64) -> bool) {
        let ends_with_digit = text.as_bytes().last().is_some_and(u8::is_ascii_digit);
        if !ends_with_digit || !text.contains([',', '.']) {
            return;
        }

        for (locale, localized) in NumberLocale::ALL.into_iter().zip(&mut self.localized) {
            if is_candidate(localized.count)
                && let Some(number) = locale.delocalize_number(text)
                && number.len() <= MAX_LOCALIZED_NUMBER_BYTES
            {
                localized.count += count;
                localized.fraction_count += count * u64::from(number.contains('.'));
                localized.range.add(number.parse().unwrap_or(0.0), &number);
            }
        }
    }

    fn add_nested(
        &mut self,
        Value { tag, text }: Value<'_>,
        depth: usize,
        context: &ProfilingContext,
    ) {
        let class = if tag == Tag::Object { TypeClass::Object } else { TypeClass::List };
        self.count_class(class, text, 1);
        let contents = &text[1..text.len() - 1];
        self.empty_count += u64::from(contents.trim().is_empty());

        self.is_map |= depth >= MAX_DEPTH || self.members.len() > MAX_MEMBERS;
        if self.is_map {
            self.members.clear();
        } else if class == TypeClass::Object {
            self.add_members(text, depth + 1, context);
        } else {
            self.add_items(text, depth + 1, context);
        }
    }

    /// If `json` is malformed, the members before the error are added.
    fn add_members(&mut self, json: &str, depth: usize, context: &ProfilingContext) {
        _ = for_each_member(json, |name, value| {
            if self.members.len() > MAX_MEMBERS {
                self.is_map = true;
                return;
            }
            // Looking up first avoids allocating a name that is already present.
            let index = match self.members.get_index_of(name) {
                Some(index) => index,
                None => self.members.insert_full(name.to_owned(), Self::default()).0,
            };
            self.members[index].add_value(value, 1, depth, context);
        });
    }

    /// If `json` is malformed, the items before the error are added.
    fn add_items(&mut self, json: &str, depth: usize, context: &ProfilingContext) {
        let mut lexer = Lexer::new(json);
        let mut cells = Vec::new();
        _ = lexer.read_items(0..json.len(), &mut cells);
        for cell in cells {
            let value = lexer.scratch.get_value(cell, json);
            self.items.get_or_insert_default().add_value(value, 1, depth, context);
        }
    }
}

#[inline]
fn build_temporal_key(text: &str) -> TemporalKey {
    let get_byte = |offset| text.as_bytes().get(offset).copied().unwrap_or(0);
    (
        u128::from_be_bytes(std::array::from_fn(get_byte)),
        u32::from_be_bytes([16, 17, 18, 19].map(get_byte)),
    )
}

/// Returns whether `name` suggests that the field identifies a record.
fn is_key_name(name: &str) -> bool {
    const KEY_WORDS: [&str; 8] = ["id", "key", "code", "sku", "uuid", "guid", "no", "number"];
    let last_word = name.rsplit([' ', '_', '-', '.']).next().unwrap_or_default().to_lowercase();
    KEY_WORDS.contains(&last_word.as_str()) || name.ends_with("Id") || name.ends_with("ID")
}

/// Returns whether `name` suggests a code. In another file it may have a leading zero, which an
/// integer would lose.
fn is_code_name(name: &str) -> bool {
    const CODE_WORDS: [&str; 13] = [
        "zip", "zipcode", "postcode", "postal", "phone", "mobile", "fax", "fips", "ssn", "isbn",
        "ean", "upc", "gtin",
    ];
    name.split(|character: char| !character.is_alphabetic())
        .any(|word| CODE_WORDS.contains(&word.to_lowercase().as_str()))
}
