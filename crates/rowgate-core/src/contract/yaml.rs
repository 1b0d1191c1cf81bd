//! Parses YAML or JSON text into [`Node`]s.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput};

use super::{
    node::{Entry, Node, NodeValue, Scalar},
    variables::VARIABLE_PATTERN,
};
use crate::{
    diagnostics::{ContractError, SourceFile, SourceSpan},
    limits,
};

// A brace ends a plain scalar in flow context, which would break `{min: ${LOW}}`. During parsing,
// two Unicode noncharacters replace the braces of each variable.
const MASKED_OPEN_BRACE: &str = "\u{fdd0}";
const MASKED_CLOSE_BRACE: &str = "\u{fdd1}";

/// Parses the only non-empty document of `file`.
pub fn parse(file: SourceFile) -> Result<Node, ContractError> {
    let file = Arc::new(file);
    let masked_text = VARIABLE_PATTERN.replace_all(&file.text, |captures: &regex::Captures| {
        captures[0].replace('{', MASKED_OPEN_BRACE).replace('}', MASKED_CLOSE_BRACE)
    });
    let parser = Parser::new_from_str(&masked_text);
    let mut reader = Reader { parser, file: &file, anchors: HashMap::new(), value_count: 0 };

    let mut documents = Vec::new();
    loop {
        match reader.next_event()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, span) if event.is_node() => documents.push(reader.read_node(event, span, 0)?),
            _ => {}
        }
    }

    documents.retain(|document| !document.is_null());
    if let Some(second_document) = documents.get(1) {
        return Err(second_document
            .error("expected one YAML document, and found a second")
            .with_help("move each document to a separate file"));
    }
    documents.pop().ok_or_else(|| ContractError::new(format!("{} is empty", file.name)))
}

/// Builds nodes from parser events.
struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: &'a Arc<SourceFile>,
    anchors: HashMap<usize, AnchoredNode>,
    /// The number of values so far, with aliases expanded.
    value_count: usize,
}

struct AnchoredNode {
    node: Node,
    value_count: usize,
}

impl<'a> Reader<'a> {
    fn build_span(&self, start: usize, end: usize) -> SourceSpan {
        SourceSpan { file: self.file.clone(), char_range: start..end }
    }

    fn next_event(&mut self) -> Result<(Event<'a>, Span), ContractError> {
        let Some(result) = self.parser.next_event() else {
            return Err(ContractError::new(format!("unexpected end of {}", self.file.name)));
        };
        result.map_err(|error| {
            let offset = error.marker().index();
            let message = format!("invalid YAML: {}", error.info());
            self.build_span(offset, offset + 1).error(message)
        })
    }

    fn read_node(
        &mut self,
        event: Event<'a>,
        event_span: Span,
        depth: usize,
    ) -> Result<Node, ContractError> {
        let mut span = self.build_span(event_span.start.index(), event_span.end.index());
        validate_depth(depth, &span)?;

        let anchor_id = event.anchor_id();
        let initial_value_count = self.value_count;
        self.value_count += 1;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                // The parser reports an omitted value as `~` with an empty span.
                let is_omitted = value == "~" && span.char_range.is_empty();
                let text = if is_omitted { "" } else { &value };
                NodeValue::Scalar(Scalar {
                    text: text.replace(MASKED_OPEN_BRACE, "{").replace(MASKED_CLOSE_BRACE, "}"),
                    quoted: !matches!(style, ScalarStyle::Plain { .. })
                        || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")),
                    template: None,
                })
            }
            Event::SequenceStart { .. } => NodeValue::List(self.read_children(depth, &mut span)?),
            Event::MappingStart { .. } => {
                NodeValue::Map(build_entries(self.read_children(depth, &mut span)?)?)
            }
            Event::Alias { anchor_id, .. } if let Some(target) = self.anchors.get(&anchor_id) => {
                self.value_count += target.value_count;
                validate_depth(depth + measure_depth(&target.node), &span)?;
                target.node.value.clone()
            }
            _ => return Err(span.error("this alias refers to an undefined or enclosing anchor")),
        };
        if self.value_count > limits::MAX_CONTRACT_VALUES {
            let limit = limits::MAX_CONTRACT_VALUES;
            return Err(span.error(format!("the file expands to more than {limit} values")));
        }

        let node = Node { value, span };
        if let Some(anchor_id) = anchor_id {
            let value_count = self.value_count - initial_value_count;
            self.anchors.insert(anchor_id, AnchoredNode { node: node.clone(), value_count });
        }
        Ok(node)
    }

    /// Reads the nodes of a sequence or mapping, and extends `span` to its end.
    fn read_children(
        &mut self,
        depth: usize,
        span: &mut SourceSpan,
    ) -> Result<Vec<Node>, ContractError> {
        let mut children: Vec<Node> = Vec::new();
        loop {
            let (event, event_span) = self.next_event()?;
            if !matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                children.push(self.read_node(event, event_span, depth + 1)?);
                continue;
            }

            // Only a flow collection has a closing bracket.
            if !event_span.is_empty() {
                span.char_range.end = event_span.end.index();
            } else if let Some(last_child) = children.last() {
                span.char_range.end = last_child.span.char_range.end;
            }
            return Ok(children);
        }
    }
}

fn validate_depth(depth: usize, span: &SourceSpan) -> Result<(), ContractError> {
    if depth > limits::MAX_NESTING_DEPTH {
        return Err(span.error(format!(
            "the value exceeds the maximum nesting depth of {}",
            limits::MAX_NESTING_DEPTH
        )));
    }
    Ok(())
}

fn measure_depth(node: &Node) -> usize {
    let child_depth = match &node.value {
        NodeValue::Scalar(_) => return 0,
        NodeValue::List(items) => items.iter().map(measure_depth).max(),
        NodeValue::Map(entries) => entries.iter().map(|entry| measure_depth(&entry.value)).max(),
    };
    1 + child_depth.unwrap_or(0)
}

/// Pairs alternating keys and values, rejects duplicate keys, and applies `<<` merge keys.
fn build_entries(children: Vec<Node>) -> Result<Vec<Entry>, ContractError> {
    let mut entries = Vec::new();
    let mut merged_entries = Vec::new();
    let mut seen_keys = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key_node), Some(value)) = (children.next(), children.next()) {
        let key = key_node.text()?.to_owned();
        if key == "<<" {
            for source in value.items() {
                merged_entries.extend_from_slice(source.entries()?);
            }
        } else if seen_keys.insert(key.clone()) {
            entries.push(Entry { key, key_span: key_node.span, value });
        } else {
            return Err(
                key_node.error(format!("duplicate key `{key}`; remove or rename one occurrence"))
            );
        }
    }

    merged_entries.retain(|entry| seen_keys.insert(entry.key.clone()));
    merged_entries.append(&mut entries);
    Ok(merged_entries)
}
