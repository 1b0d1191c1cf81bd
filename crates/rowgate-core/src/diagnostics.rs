//! Errors in a contract, rendered with a source snippet as compiler diagnostics are.

use std::{fmt, ops::Range, sync::Arc};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::secrets::redact_credentials;

/// The longest list of candidates that [`ContractError::with_suggestion`] prints.
const MAX_LISTED_CANDIDATES: usize = 40;

/// The name and contents of a source file.
#[derive(Debug, Clone)]
pub struct SourceFile {
    /// The path or URL, against which relative locations in the file are resolved.
    pub name: String,
    /// The decoded contents.
    pub text: String,
}

/// A range of characters in a source file.
#[derive(Debug, Clone)]
pub struct SourceSpan {
    /// The file that contains the span.
    pub file: Arc<SourceFile>,
    /// Offsets in characters, not bytes.
    pub char_range: Range<usize>,
}

impl SourceSpan {
    /// Creates an error that points at this span.
    pub fn error(&self, message: impl Into<String>) -> ContractError {
        ContractError::new(message).with_span(self.clone())
    }

    /// Returns the span of the first whole-word match of `word`, or this span if there is none.
    pub fn narrow_to_word(&self, word: &str) -> SourceSpan {
        let text = &self.file.text[self.byte_range()];
        let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
        let first_match = text.match_indices(word).find(|(offset, _)| {
            !text[..*offset].ends_with(is_word_character)
                && !text[offset + word.len()..].starts_with(is_word_character)
        });
        let Some((offset, _)) = first_match else { return self.clone() };

        let start = self.char_range.start + text[..offset].chars().count();
        SourceSpan { file: self.file.clone(), char_range: start..start + word.chars().count() }
    }

    /// Returns the 1-based number of the line on which the span starts.
    pub fn line_number(&self) -> usize {
        self.file.text[..self.byte_range().start].matches('\n').count() + 1
    }

    fn line_text(&self) -> &str {
        let preceding_text = &self.file.text[..self.byte_range().start];
        let line_start = preceding_text.rfind('\n').map_or(0, |offset| offset + 1);
        self.file.text[line_start..].lines().next().unwrap_or_default()
    }

    fn byte_range(&self) -> Range<usize> {
        let text = &self.file.text;
        let to_byte_offset = |char_offset| {
            text.char_indices().nth(char_offset).map_or(text.len(), |(offset, _)| offset)
        };
        let Range { start, end } = self.char_range;
        to_byte_offset(start)..to_byte_offset(end.max(start))
    }
}

/// Formats the span as `FILE:LINE`.
impl fmt::Display for SourceSpan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.name, self.line_number())
    }
}

/// An error that prevents a contract or another definition file from being parsed or compiled.
#[derive(Debug, Clone)]
pub struct ContractError {
    /// The description of the error.
    pub message: String,
    /// The source text that caused the error, if known.
    pub span: Option<SourceSpan>,
    /// The suggested fix.
    pub help: Option<String>,
    unresolved_variable: Option<Box<str>>,
}

impl ContractError {
    /// Creates an error without a span.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None, unresolved_variable: None }
    }

    /// Replaces the span.
    pub fn with_span(self, span: SourceSpan) -> Self {
        Self { span: Some(span), ..self }
    }

    /// Marks the error as caused by the variable `name`, which is undefined or misspelled.
    pub fn with_unresolved_variable(self, name: &str) -> Self {
        Self { unresolved_variable: Some(name.into()), ..self }
    }

    /// Returns the name of the undefined or misspelled variable that caused the error, if one did.
    pub fn unresolved_variable(&self) -> Option<&str> {
        self.unresolved_variable.as_deref()
    }

    /// Replaces the help text.
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Sets the help text to the candidate closest to `input`, or lists `candidates` if none is close.
    pub fn with_suggestion<'a>(
        self,
        input: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let candidates: Vec<&str> = candidates.into_iter().collect();
        match find_closest_match(input, candidates.iter().copied()) {
            Some(candidate) => self.with_help(format!("did you mean `{candidate}`?")),
            None if candidates.is_empty() || candidates.len() > MAX_LISTED_CANDIDATES => self,
            None => self.with_help(format!("choose from: {}", candidates.join(", "))),
        }
    }

    /// Formats the message and the help text, without the source snippet.
    pub fn to_single_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
    }

    /// Renders the message with its source snippet, using ANSI colors if `is_styled` is set.
    pub fn render(&self, is_styled: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(span) = &self.span {
            let snippet = Snippet::source(redact_credentials(&span.file.text))
                .path(&span.file.name)
                .annotation(AnnotationKind::Primary.span(span.byte_range()));
            group = group.element(snippet);

            if span.line_text().contains('\u{a0}') {
                group = group.element(Level::NOTE.message(
                    "this line contains a no-break space (U+00A0), which is not whitespace in YAML",
                ));
            }
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }

        let renderer = if is_styled { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

impl fmt::Display for ContractError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered = self.render(false);
        formatter.write_str(rendered.strip_prefix("error: ").unwrap_or(&rendered))
    }
}

impl std::error::Error for ContractError {}

/// Returns the candidate with the smallest case-insensitive edit distance to `input`.
///
/// A candidate qualifies if it needs at most one edit for every three characters of `input`.
pub fn find_closest_match<'a>(
    input: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let input = input.to_lowercase();
    let max_distance = input.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&input, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= max_distance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
