//! Rejects an XSD that redefines one component in two unrelated ways.
//!
//! XSD 1.0 does not specify which redefinition applies, and the validator would drop the constraints of one.

use std::collections::HashMap;

use xsd_schema::{NameId, SchemaSet, ids::DocumentId};

/// One component inside one `xs:redefine`.
struct Redefinition<'a> {
    document_id: DocumentId,
    document_uri: &'a str,
    target_id: DocumentId,
}

/// The component's symbol space, namespace and name.
type ComponentName = (&'static str, Option<NameId>, NameId);

/// Fails if two redefinitions of a component do not form a chain.
pub fn reject_conflicting_redefines(schema: &SchemaSet) -> Result<(), String> {
    let arenas = &schema.arenas;
    let mut redefinitions: HashMap<ComponentName, Vec<Redefinition<'_>>> = HashMap::new();
    for document in &schema.documents {
        for directive in &document.redefines {
            let Some(target_id) = directive.resolved_doc_id else { continue };
            let mut names = Vec::new();
            for key in &directive.simple_types {
                names.push(("type", arenas.simple_types[*key].name));
            }
            for key in &directive.complex_types {
                names.push(("type", arenas.complex_types[*key].name));
            }
            for key in &directive.groups {
                names.push(("group", arenas.model_groups[*key].name));
            }
            for key in &directive.attribute_groups {
                names.push(("attribute group", arenas.attribute_groups[*key].name));
            }
            for (symbol_space, name) in names {
                let Some(name) = name else { continue };
                let current = Redefinition {
                    document_id: document.id,
                    document_uri: &document.base_uri,
                    target_id,
                };
                let earlier = redefinitions
                    .entry((symbol_space, document.target_namespace, name))
                    .or_default();
                if let Some(other) = earlier.iter().find(|other| !is_chain(schema, other, &current))
                {
                    return Err(format!(
                        "both {} and {} redefine the {symbol_space} `{}`, and XSD does not specify which applies; keep one redefinition, or make one redefine the other",
                        get_file_name(other.document_uri),
                        get_file_name(current.document_uri),
                        schema.name_table.resolve_ref(name)
                    ));
                }
                earlier.push(current);
            }
        }
    }
    Ok(())
}

fn get_file_name(uri: &str) -> &str {
    uri.rsplit('/').next().unwrap_or(uri)
}

/// Returns whether one redefinition's target includes the other's document.
fn is_chain(schema: &SchemaSet, first: &Redefinition<'_>, second: &Redefinition<'_>) -> bool {
    first.target_id != second.target_id
        && (includes_document(schema, first.target_id, second.document_id)
            || includes_document(schema, second.target_id, first.document_id))
}

/// Returns whether `start_id` is `target_id`, or reaches it through `xs:include` and `xs:redefine`.
fn includes_document(schema: &SchemaSet, start_id: DocumentId, target_id: DocumentId) -> bool {
    let mut visited = Vec::new();
    let mut pending = vec![start_id];
    while let Some(id) = pending.pop() {
        if id == target_id {
            return true;
        }
        if visited.contains(&id) {
            continue;
        }
        visited.push(id);
        if let Some(document) = schema.documents.iter().find(|document| document.id == id) {
            pending.extend(document.includes.iter().filter_map(|include| include.resolved_doc_id));
            pending.extend(document.redefines.iter().filter_map(|inner| inner.resolved_doc_id));
        }
    }
    false
}
