//! Limits the memory that an XSD's IDs and its `key`, `unique` and `keyref` constraints use.
//!
//! The validator retains those values until the document ends, and neither spills them nor reports their
//! size. This module evaluates the same selectors to estimate that size.

use foldhash::{HashMap, HashSet};
use xsd_schema::{NameId, SchemaSet, TypeKey, XmlTypeCode, validation::SchemaInfo};

use crate::error::{Error, Result};

/// The validator's overhead for each element that a selector matches.
const KEY_BYTES: usize = 96;
/// The validator's overhead for each field of a matched element.
const FIELD_BYTES: usize = 128;
/// The validator's overhead for each ID.
const ID_BYTES: usize = 128;
/// The validator's overhead for each IDREF.
const IDREF_BYTES: usize = 384;

/// One alternative of a selector's XPath. Names are compared without their namespace.
struct Selector {
    /// Whether the path starts with `.//`, and so matches at any depth.
    is_descendant: bool,
    /// The element name of each step, or `None` for a wildcard.
    steps: Vec<Option<NameId>>,
    /// The estimated memory for each matched element, excluding its field values.
    key_bytes: usize,
}

struct OpenElement {
    name: NameId,
    /// The overhead for each token of the element's text. Zero unless it contains IDs or IDREFs.
    identifier_bytes: usize,
    /// The length of `KeyMemory::selectors` before this element started.
    outer_selector_count: usize,
}

/// Estimates the validator's memory use from the same events that the validator receives.
pub struct KeyMemory<'a> {
    schema: &'a SchemaSet,
    limit_bytes: usize,
    used_bytes: usize,
    /// The selectors in scope, each with the depth of the element that declares it.
    selectors: Vec<(usize, Selector)>,
    /// The last step of each field path in the activated constraints, or `None` for a wildcard.
    field_names: HashSet<Option<NameId>>,
    identifier_bytes_by_type: HashMap<TypeKey, usize>,
    open_elements: Vec<OpenElement>,
}

impl<'a> KeyMemory<'a> {
    /// Creates an estimator whose limit is half of `memory_bytes`.
    pub fn new(schema: &'a SchemaSet, memory_bytes: usize) -> Self {
        Self {
            schema,
            limit_bytes: memory_bytes / 2,
            used_bytes: 0,
            selectors: Vec::new(),
            field_names: HashSet::default(),
            identifier_bytes_by_type: HashMap::default(),
            open_elements: Vec::new(),
        }
    }

    /// Fails if the estimate exceeds the limit.
    pub fn check_limit(&self) -> Result<()> {
        if self.used_bytes <= self.limit_bytes {
            return Ok(());
        }
        Err(Error::limit_exceeded(format!(
            "the values of the XSD's `key`, `unique`, `keyref`, ID and IDREF exceed half of \
             --memory ({} MB); raise --memory, or use a contract's `unique` rule, which spills \
             to disk",
            self.limit_bytes.div_ceil(1 << 20)
        )))
    }

    pub fn start_element(&mut self, name: NameId, info: &SchemaInfo) {
        let schema = self.schema;
        let identifier_bytes = self.get_identifier_bytes(info.schema_type);
        let outer_selector_count = self.selectors.len();
        self.open_elements.push(OpenElement { name, identifier_bytes, outer_selector_count });
        if let Some(declaration) = info.element_decl {
            for key in &schema.arenas.elements[declaration].identity_constraints {
                let constraint = &schema.arenas.identity_constraints[*key];
                let fields: Vec<&str> =
                    constraint.fields.iter().map(|field| &*field.xpath).collect();
                self.activate_constraint(name, &constraint.selector.xpath, &fields);
            }
        }
        for (depth, selector) in &self.selectors {
            if selector.matches_path(&self.open_elements[*depth..]) {
                self.used_bytes += selector.key_bytes;
            }
        }
    }

    pub fn add_attribute(&mut self, name: NameId, info: &SchemaInfo, text: &str) {
        let identifier_bytes = self.get_identifier_bytes(info.schema_type);
        self.add_value(name, identifier_bytes, text);
    }

    pub fn add_text(&mut self, text: &str) {
        if let Some(element) = self.open_elements.last() {
            self.add_value(element.name, element.identifier_bytes, text);
        }
    }

    pub fn end_element(&mut self) {
        if let Some(element) = self.open_elements.pop() {
            self.selectors.truncate(element.outer_selector_count);
        }
    }

    fn add_value(&mut self, name: NameId, identifier_bytes: usize, text: &str) {
        if identifier_bytes > 0 {
            self.used_bytes += text.len() + identifier_bytes * text.split_whitespace().count();
        }
        if !self.selectors.is_empty()
            && (self.field_names.contains(&Some(name)) || self.field_names.contains(&None))
        {
            // The validator stores a field twice: as text and as a typed value.
            self.used_bytes += 2 * text.len();
        }
    }

    /// Adds a constraint that is declared on the current element, whose name is `scope_name`.
    fn activate_constraint(&mut self, scope_name: NameId, selector: &str, fields: &[&str]) {
        for path in selector.split('|') {
            let steps = parse_steps(path, self.schema);
            let selected_name = steps.last().copied().unwrap_or(Some(scope_name));
            for field_path in fields.iter().flat_map(|field| field.split('|')) {
                let field_name = parse_steps(field_path, self.schema).pop();
                self.field_names.insert(field_name.unwrap_or(selected_name));
            }
            let selector = Selector {
                is_descendant: path.contains("//"),
                steps,
                key_bytes: KEY_BYTES + FIELD_BYTES * fields.len(),
            };
            self.selectors.push((self.open_elements.len(), selector));
        }
    }

    fn get_identifier_bytes(&mut self, value_type: Option<TypeKey>) -> usize {
        let Some(value_type) = value_type else { return 0 };
        let entry = self.identifier_bytes_by_type.entry(value_type);
        *entry.or_insert_with(|| compute_identifier_bytes(value_type, self.schema))
    }
}

impl Selector {
    /// Returns whether the selector matches `path`, the open elements below its declaring element.
    fn matches_path(&self, path: &[OpenElement]) -> bool {
        let Some(start) = path.len().checked_sub(self.steps.len()) else { return false };
        let mut pairs = self.steps.iter().zip(&path[start..]);
        (start == 0 || self.is_descendant)
            && pairs.all(|(step, element)| step.is_none_or(|name| name == element.name))
    }
}

/// Parses an identity constraint's XPath into local names or wildcards, and omits `.` steps.
fn parse_steps(path: &str, schema: &SchemaSet) -> Vec<Option<NameId>> {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step.rsplit([':', '@']).next().unwrap_or_default().trim() {
            "" | "." => {}
            "*" => steps.push(None),
            name => steps.push(Some(schema.name_table.add(name))),
        }
    }
    steps
}

/// Returns the overhead for each token of `value_type`: zero unless it derives from ID or IDREF.
fn compute_identifier_bytes(value_type: TypeKey, schema: &SchemaSet) -> usize {
    let is_built_in =
        |code, key| schema.get_built_in_simple_type_by_code(code).map(TypeKey::Simple) == Some(key);
    let mut token_bytes = 0;
    let mut visited = HashSet::default();
    let mut pending = vec![value_type];
    while let Some(key) = pending.pop() {
        if !visited.insert(key) {
            continue;
        }
        if is_built_in(XmlTypeCode::IdRef, key) || is_built_in(XmlTypeCode::IdRefs, key) {
            return IDREF_BYTES;
        }
        if is_built_in(XmlTypeCode::Id, key) {
            token_bytes = ID_BYTES;
        }
        match key {
            TypeKey::Simple(key) => {
                let definition = &schema.arenas.simple_types[key];
                pending.extend(definition.resolved_base_type);
                pending.extend(definition.resolved_item_type);
                pending.extend(&definition.resolved_member_types);
            }
            TypeKey::Complex(key) => {
                let definition = &schema.arenas.complex_types[key];
                pending.extend(definition.resolved_base_type);
                pending.extend(definition.resolved_simple_content_type);
            }
        }
    }
    token_bytes
}
