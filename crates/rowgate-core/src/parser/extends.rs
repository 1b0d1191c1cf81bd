//! `extends`: loads a contract's ancestors and merges the contract over them.

use super::{field::expand_shorthand, rule::defines_condition};
use crate::{
    contract::{Node, NodeValue, Resolver, Variables, read_text},
    diagnostics::{ContractError, SourceFile},
    limits,
};

/// Returns the documents of a contract in merge order, ending with `root`.
///
/// A file that is extended more than once appears once.
pub(super) fn load_ancestors(
    root: Node,
    variables: &Variables,
    resolver: &dyn Resolver,
) -> Result<Vec<Node>, ContractError> {
    let mut documents = Vec::new();
    collect_ancestors(root, variables, resolver, &mut Vec::new(), &mut documents)?;
    Ok(documents)
}

/// Appends the ancestors of `document`, then `document`. `descendants` is the stack of open files.
fn collect_ancestors(
    document: Node,
    variables: &Variables,
    resolver: &dyn Resolver,
    descendants: &mut Vec<String>,
    documents: &mut Vec<Node>,
) -> Result<(), ContractError> {
    let file_name = &document.span.file.name;
    let mut variables = variables.clone();
    document.parse_key("vars", |defaults| variables.add_defaults(defaults))?;

    descendants.push(file_name.clone());
    for reference in document.get_items("extends") {
        let mut reference = reference.clone();
        variables.expand_all(&mut reference)?;
        let location = resolver.join(file_name, reference.text()?);
        if descendants.contains(&location) || descendants.len() > limits::MAX_NESTING_DEPTH {
            let chain = descendants.join(" → ");
            return Err(reference.error(format!("`extends` forms a cycle: {chain} → {location}")));
        }

        if documents.iter().all(|loaded| loaded.span.file.name != location) {
            let text =
                read_text(&location, resolver).map_err(|message| reference.error(message))?;
            let parent = Node::parse(SourceFile { name: location, text })?;
            collect_ancestors(parent, &variables, resolver, descendants, documents)?;
        }
    }
    descendants.pop();

    documents.push(document);
    Ok(())
}

/// Merges `overlay` into `base`. Fields are matched by key, and rules by name.
pub(super) fn merge_contracts(base: Node, overlay: Node) -> Node {
    merge_mappings(base, overlay, |key, base, overlay| match key {
        "fields" => merge_fields(base, overlay),
        "rules" => merge_rules(&base, &overlay),
        "read" => merge_shallow(base, overlay),
        _ => overlay,
    })
}

fn merge_shallow(base: Node, overlay: Node) -> Node {
    merge_mappings(base, overlay, |_, _, overlay| overlay)
}

fn merge_fields(base: Node, overlay: Node) -> Node {
    merge_mappings(base, overlay, |_, base, overlay| merge_field(base, overlay))
}

fn merge_field(base: Node, overlay: Node) -> Node {
    merge_mappings(
        expand_shorthand(base),
        expand_shorthand(overlay),
        |key, base, overlay| match key {
            "fields" => merge_fields(base, overlay),
            "items" => merge_field(base, overlay),
            _ => overlay,
        },
    )
}

fn merge_rules(base: &Node, overlay: &Node) -> Node {
    let mut rules = base.items().to_vec();
    // An inherited rule is overridden at most once, so that a duplicate name is still reported.
    let mut overridable_names: Vec<_> = base.items().iter().map(get_rule_name).collect();
    for rule in overlay.items() {
        let name = get_rule_name(rule);
        let inherited_index =
            overridable_names.iter().position(|inherited| name.is_some() && *inherited == name);
        let Some(index) = inherited_index else {
            rules.push(rule.clone());
            continue;
        };

        overridable_names[index] = None;
        // A rule that only sets options, such as `severity`, keeps the inherited condition.
        rules[index] = if defines_condition(rule) {
            rule.clone()
        } else {
            merge_shallow(rules[index].clone(), rule.clone())
        };
    }
    overlay.with_list(rules)
}

fn get_rule_name(rule: &Node) -> Option<&str> {
    rule.get("name")?.text().ok()
}

/// Merges two mappings, calling `merge_values` for each key that both have.
fn merge_mappings(base: Node, overlay: Node, merge_values: fn(&str, Node, Node) -> Node) -> Node {
    if overlay.is_null() {
        return base;
    }
    let (NodeValue::Map(mut entries), NodeValue::Map(overrides)) = (base.value, &overlay.value)
    else {
        return overlay;
    };

    for new_entry in overrides {
        match entries.iter_mut().find(|entry| entry.key == new_entry.key) {
            Some(entry) => {
                entry.value =
                    merge_values(&entry.key, entry.value.clone(), new_entry.value.clone());
                entry.key_span = new_entry.key_span.clone();
            }
            None => entries.push(new_entry.clone()),
        }
    }
    Node { value: NodeValue::Map(entries), span: overlay.span }
}
