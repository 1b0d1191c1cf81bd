//! Replays tapes into the `xsd-schema` validator, and attributes its errors to records.

use std::cell::RefCell;

use rowgate_core::{
    batch::FailureDetail,
    rules::{MAX_FAILURES_PER_RECORD, Xsd},
};
use xsd_schema::{
    NameId, SchemaSet,
    namespace::context::NamespaceContextSnapshot,
    validation::{ValidationError, ValidationRuntime, ValidationSink, ValidationWarning},
};

use super::{
    key_memory::KeyMemory,
    shape_cache::{ContentModel, ValidatedShapeCache, ValueCheck},
    tape::{ControlEvent, Tape, Token, TokenKind, XsiAttributes},
};
use crate::error::{Error, Result};

/// A violation of the XSD.
pub struct XsdFailure {
    /// The index of the enclosing record within the document, or `None` outside every record.
    pub record_index: Option<u64>,
    pub detail: FailureDetail,
}

/// Stores the runtime's errors in a buffer that the [`TapeValidator`] drains after each token.
pub struct ErrorCollector<'a>(pub &'a RefCell<Vec<ValidationError>>);

impl ValidationSink for ErrorCollector<'_> {
    fn on_error(&mut self, error: ValidationError) {
        self.0.borrow_mut().push(error);
    }

    fn on_warning(&mut self, _warning: ValidationWarning) {}
}

/// The validation state of one document, which persists between its tapes.
pub struct TapeValidator<'a> {
    xsd: &'a Xsd,
    schema: &'a SchemaSet,
    runtime: ValidationRuntime<'a, ErrorCollector<'a>>,
    errors: &'a RefCell<Vec<ValidationError>>,
    shape_cache: ValidatedShapeCache<'a>,
    key_memory: KeyMemory<'a>,
    /// Maps the tape's name IDs to those of the schema.
    names: Vec<QualifiedName>,
    namespaces: NamespaceContextSnapshot,
    /// Applies to the next start tag.
    xsi_attributes: XsiAttributes,
    record_index: Option<u64>,
    /// The number of errors in the current record, including omitted ones.
    record_error_count: usize,
    open_elements: Vec<OpenElement>,
    /// The failures of the current tape.
    failures: Vec<XsdFailure>,
}

#[derive(Clone, Copy)]
struct QualifiedName {
    namespace: Option<NameId>,
    local_name: NameId,
}

struct OpenElement {
    line: u64,
    is_nil: bool,
    content_model: ContentModel,
    /// The index of the first token after the attributes, if it is on the current tape.
    content_start: Option<usize>,
}

impl<'a> TapeValidator<'a> {
    /// Creates a validator. `errors` must be the buffer of the collector in `runtime`.
    pub fn new(
        xsd: &'a Xsd,
        schema: &'a SchemaSet,
        runtime: ValidationRuntime<'a, ErrorCollector<'a>>,
        errors: &'a RefCell<Vec<ValidationError>>,
        memory_bytes: usize,
    ) -> Self {
        Self {
            xsd,
            schema,
            runtime,
            errors,
            shape_cache: ValidatedShapeCache::new(schema),
            key_memory: KeyMemory::new(schema, memory_bytes),
            names: Vec::new(),
            namespaces: NamespaceContextSnapshot::default(),
            xsi_attributes: XsiAttributes::default(),
            record_index: None,
            record_error_count: 0,
            open_elements: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Validates the next tape of the document, and returns its failures.
    pub fn validate_tape(&mut self, tape: Tape) -> Result<Vec<XsdFailure>> {
        let Tape { text, tokens, control_events } = tape;
        let mut control_events = control_events.into_iter();
        // A token with an error keeps `Unknown`, so that no enclosing shape is cached.
        let mut checks = vec![ValueCheck::Unknown; tokens.len()];
        for element in &mut self.open_elements {
            element.content_start = None;
        }

        let mut index = 0;
        while let Some(&token) = tokens.get(index) {
            let mut check = ValueCheck::Unconstrained;
            let mut closed_element = None;
            match token.kind {
                TokenKind::Start => check = self.start_element(token),
                TokenKind::Attribute => check = self.validate_attribute(token, &text),
                TokenKind::EndOfAttributes => self.runtime.validate_end_of_attributes_novalue(),
                TokenKind::Text => check = self.validate_text(token.text(&text)),
                TokenKind::Whitespace => check = self.validate_whitespace(token.text(&text)),
                TokenKind::End => closed_element = self.end_element(),
                TokenKind::RecordStart => self.record_index = Some(token.number()),
                TokenKind::RecordEnd => self.end_record(),
                TokenKind::Control => {
                    let event = control_events.next().expect("each control token has an event");
                    self.handle_control_event(event)?;
                }
            }
            if self.errors.borrow().is_empty() {
                checks[index] = check;
            } else {
                self.drain_errors(closed_element.as_ref());
            }
            index += 1;

            if let Some(element) = closed_element
                && let Some(element_type) = element.content_model.cacheable_type
                && let Some(start) = element.content_start
            {
                self.shape_cache.insert_shape(
                    element_type,
                    &tokens[start..index],
                    &checks[start..index],
                    &text,
                );
            } else if matches!(token.kind, TokenKind::EndOfAttributes) {
                index += self.skip_cached_content(index, &tokens, &mut checks, &text);
            }
        }

        self.key_memory.check_limit()?;
        Ok(std::mem::take(&mut self.failures))
    }

    /// Skips the content and the end tag of the current element if the shape cache accepts them.
    ///
    /// The content starts at `start` in `tokens`. Returns the number of skipped tokens.
    #[inline]
    fn skip_cached_content(
        &mut self,
        start: usize,
        tokens: &[Token],
        checks: &mut [ValueCheck],
        tape_text: &str,
    ) -> usize {
        let Some(element) = self.open_elements.last_mut() else { return 0 };
        let Some(element_type) = element.content_model.cacheable_type else { return 0 };
        element.content_start = Some(start);
        let Some(cached_checks) =
            self.shape_cache.find_valid_shape(element_type, &tokens[start..], tape_text)
        else {
            return 0;
        };

        let token_count = cached_checks.len();
        checks[start..][..token_count].copy_from_slice(cached_checks);
        self.end_element();
        // The runtime did not see the skipped children, so it reports them as missing.
        self.errors.borrow_mut().clear();
        token_count
    }

    fn start_element(&mut self, token: Token) -> ValueCheck {
        let QualifiedName { namespace, local_name } = self.names[token.name_id as usize];
        let xsi_attributes = std::mem::take(&mut self.xsi_attributes);
        let info = self.runtime.validate_element_by_id(
            local_name,
            namespace,
            xsi_attributes.type_name.as_deref(),
            xsi_attributes.nil.as_deref(),
            &self.namespaces,
        );

        self.key_memory.start_element(local_name, &info);
        self.open_elements.push(OpenElement {
            line: token.number(),
            is_nil: info.is_nil,
            content_model: self.shape_cache.classify_element(&info),
            content_start: None,
        });
        if info.element_decl.is_some() { ValueCheck::Unconstrained } else { ValueCheck::Unknown }
    }

    #[inline]
    fn end_element(&mut self) -> Option<OpenElement> {
        self.runtime.validate_end_element_novalue();
        self.key_memory.end_element();
        self.open_elements.pop()
    }

    #[inline]
    fn validate_attribute(&mut self, token: Token, tape_text: &str) -> ValueCheck {
        let QualifiedName { namespace, local_name } = self.names[token.name_id as usize];
        let value = token.text(tape_text);
        let info = self.runtime.validate_attribute_by_id(local_name, namespace, value);
        self.key_memory.add_attribute(local_name, &info, value);
        self.shape_cache.classify_attribute(local_name, &info)
    }

    fn validate_text(&mut self, text: &str) -> ValueCheck {
        let check = self.current_text_check();
        self.key_memory.add_text(text);
        // Where text is not allowed, the runtime would still accept Unicode whitespace such as a
        // no-break space. A non-whitespace substitute makes it report the error.
        self.runtime.validate_text(if check.is_some() { text } else { "text" });
        check.unwrap_or(ValueCheck::Unknown)
    }

    #[inline]
    fn validate_whitespace(&mut self, whitespace: &str) -> ValueCheck {
        // A nil element must be empty, but the runtime accepts whitespace in one.
        if self.open_elements.last().is_some_and(|element| element.is_nil) {
            return self.validate_text(" ");
        }
        self.runtime.validate_whitespace(whitespace);
        self.current_text_check().unwrap_or(ValueCheck::Unconstrained)
    }

    #[inline]
    fn current_text_check(&self) -> Option<ValueCheck> {
        self.open_elements.last()?.content_model.text_check
    }

    /// Converts the runtime's pending errors to failures, up to the limit for one record.
    fn drain_errors(&mut self, closed_element: Option<&OpenElement>) {
        let line = closed_element.or(self.open_elements.last()).map(|element| element.line);
        for error in self.errors.take() {
            if self.record_index.is_some() {
                self.record_error_count += 1;
            }
            if self.record_error_count <= MAX_FAILURES_PER_RECORD {
                let detail = convert_validation_error(error, self.xsd, line);
                self.failures.push(XsdFailure { record_index: self.record_index, detail });
            }
        }
    }

    /// Closes the current record, and reports how many of its errors were omitted.
    fn end_record(&mut self) {
        let record_index = self.record_index.take();
        let error_count = std::mem::take(&mut self.record_error_count);
        if error_count > MAX_FAILURES_PER_RECORD {
            let omitted_count = (error_count - MAX_FAILURES_PER_RECORD) as u64;
            let detail = FailureDetail::for_omitted_errors(omitted_count);
            self.failures.push(XsdFailure { record_index, detail });
        }
    }

    fn handle_control_event(&mut self, event: ControlEvent) -> Result<()> {
        let name_table = &self.schema.name_table;
        let intern_nonempty = |name: &str| (!name.is_empty()).then(|| name_table.add(name));
        match event {
            ControlEvent::Name { namespace, local_name } => self.names.push(QualifiedName {
                namespace: intern_nonempty(&namespace),
                local_name: name_table.add(&local_name),
            }),
            ControlEvent::Namespaces(bindings) => {
                self.namespaces.default_ns = bindings
                    .iter()
                    .find(|binding| binding.prefix.is_empty())
                    .and_then(|binding| intern_nonempty(&binding.namespace));
                self.namespaces.bindings = bindings
                    .iter()
                    .filter_map(|binding| {
                        intern_nonempty(&binding.prefix).zip(intern_nonempty(&binding.namespace))
                    })
                    .collect();
            }
            ControlEvent::UnparsedEntities(names) => {
                self.runtime.set_unparsed_entities(names.into_iter().collect());
            }
            ControlEvent::XsiAttributes(attributes) => self.xsi_attributes = attributes,
            ControlEvent::EndOfDocument => {
                self.runtime.end_validation().map_err(Error::malformed)?
            }
        }
        Ok(())
    }
}

fn convert_validation_error(error: ValidationError, xsd: &Xsd, line: Option<u64>) -> FailureDetail {
    let path = error.element_path().map(str::to_owned);
    FailureDetail {
        reason: Some(format!("{} breaks the XSD", path.as_deref().unwrap_or("the document"))),
        detail: Some(xsd.restore_patterns(error.message)),
        field: path,
        code: Some(error.constraint.to_owned()),
        line,
        ..FailureDetail::default()
    }
}
