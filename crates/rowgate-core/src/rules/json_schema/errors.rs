//! Converts the errors of a JSON Schema to a bounded list of failure details.

use jsonschema::{
    ValidationError, Validator,
    error::ValidationErrorKind,
    json::{Array, Node as _, Object},
    paths::LocationSegment,
};

use crate::{
    batch::FailureDetail,
    formatting::{format_count, truncate_text},
    json::{
        error_budget::run_within_budget,
        tree::{Node, Tree},
    },
};

/// The maximum number of characters in a detail's path, reason or value.
const MAX_TEXT_CHARACTERS: usize = 1_000;
/// The memory budget for the details of one value, in addition to a multiple of the value's size.
const BASE_DETAIL_BYTES: usize = 8 << 10;
const DETAIL_BYTES_PER_INPUT_BYTE: usize = 8;

/// Substrings of the messages of the `jsonschema` crate.
const REASON_PHRASES: &[&str] = &[
    " is a required property",
    " is not of type",
    " is not one of ",
    " was expected",
    " does not match ",
    " is not a \"",
    " is not a multiple of ",
    " than the minimum ",
    " than the maximum ",
    " than or equal to the m",
    " is shorter than ",
    " is longer than ",
    " has less than ",
    " has more than ",
    " has non-unique elements",
    " are not allowed (",
    " is not valid under ",
    " is valid under more than one",
    " is not allowed for ",
    " are valid under the given schema",
];

/// Returns whether `reason` is worded like a JSON Schema error.
pub fn is_schema_reason(reason: &str) -> bool {
    REASON_PHRASES.iter().any(|phrase| reason.contains(phrase))
}

/// Lists up to `max_count` errors of `root`, which is invalid, followed by a count of the rest.
///
/// `root_path` is the path of `root` in its record.
pub fn list_failure_details(
    validator: &Validator<Tree>,
    root: Node<'_>,
    root_path: &str,
    max_count: usize,
) -> Vec<FailureDetail> {
    let errors = match run_within_budget(root, || validator.iter_errors(root)) {
        Ok(errors) => errors,
        Err(exceeded) => {
            let first_error = describe_first_error(validator, root, root_path);
            return vec![first_error, FailureDetail::for_uncounted_errors(exceeded.error_count)];
        }
    };
    let max_bytes = BASE_DETAIL_BYTES + DETAIL_BYTES_PER_INPUT_BYTE * root.estimate_bytes();
    let mut details = Vec::new();
    let mut listed_bytes = 0;
    let mut omitted_count = 0;
    for error in errors {
        if details.len() >= max_count || listed_bytes > max_bytes {
            omitted_count += 1;
            continue;
        }
        let detail = describe_error(&error, root, root_path);
        let texts = [&detail.reason, &detail.field, &detail.value];
        listed_bytes += size_of::<FailureDetail>();
        listed_bytes += texts.into_iter().flatten().map(String::len).sum::<usize>();
        details.push(detail);
    }
    if details.is_empty() {
        details.push(FailureDetail::default());
    }
    if omitted_count > 0 {
        details.push(FailureDetail::for_omitted_errors(omitted_count));
    }
    details
}

fn describe_first_error(
    validator: &Validator<Tree>,
    root: Node<'_>,
    root_path: &str,
) -> FailureDetail {
    match run_within_budget(root, || validator.validate(root)) {
        Ok(Err(error)) => describe_error(&error, root, root_path),
        Ok(Ok(())) => FailureDetail::default(),
        // `validate` builds more than one error only for the branches of these two keywords.
        Err(exceeded) => {
            let node = root.find_by_address(exceeded.first_error_address).unwrap_or(root);
            let path = find_path(root, node, root_path);
            let reason =
                format!("{} is not valid under its 'anyOf' or 'oneOf' keyword", get_subject(&path));
            build_failure_detail(path, reason, node)
        }
    }
}

fn describe_error(error: &ValidationError<'_>, root: Node<'_>, root_path: &str) -> FailureDetail {
    let mut path = root_path.to_owned();
    for segment in error.instance_path().iter() {
        append_segment(&mut path, &segment);
    }
    let path = truncate_text(&path, MAX_TEXT_CHARACTERS);
    let address = error.instance().as_u64();
    let node = address.and_then(|address| root.find_by_address(address as usize)).unwrap_or(root);
    let message = match error.kind() {
        // This is the only masked message that reads the instance, and the error has only its address.
        ValidationErrorKind::AdditionalItems { limit } => {
            let extra_count = Array::len(&node).saturating_sub(*limit);
            format!(
                "Additional items are not allowed ({})",
                format_count(extra_count as u64, "item")
            )
        }
        _ => error.masked_with(get_subject(&path)).to_string(),
    };
    let reason = if message.contains(&path) { message } else { format!("{path}: {message}") };
    FailureDetail {
        code: Some(error.kind().keyword().to_owned()),
        ..build_failure_detail(path, reason, node)
    }
}

fn get_subject(path: &str) -> &str {
    if path.is_empty() { "the record" } else { path }
}

fn build_failure_detail(path: String, reason: String, node: Node<'_>) -> FailureDetail {
    let value = match node.as_string() {
        Some(text) => truncate_text(&text, MAX_TEXT_CHARACTERS),
        None => node.format_preview(MAX_TEXT_CHARACTERS),
    };
    FailureDetail {
        // The reason also contains the path.
        reason: Some(truncate_text(&reason, 2 * MAX_TEXT_CHARACTERS)),
        field: Some(path).filter(|path| !path.is_empty()),
        value: Some(value),
        ..FailureDetail::default()
    }
}

fn append_segment(path: &mut String, segment: &LocationSegment<'_>) {
    match segment {
        LocationSegment::Index(index) => path.push_str(&format!("[{index}]")),
        LocationSegment::Property(name) => {
            if !path.is_empty() {
                path.push('.');
            }
            path.push_str(name);
        }
    }
}

/// Returns the path of `target`, which is `root` or a value nested in it.
fn find_path(root: Node<'_>, target: Node<'_>, root_path: &str) -> String {
    let contains_target = |node: &Node<'_>| node.find_by_address(target.address()).is_some();
    let mut path = root_path.to_owned();
    let mut parent = root;
    loop {
        let child = if let Some(object) = parent.as_object() {
            let member = object.members().find(|(_, value)| contains_target(value));
            member.map(|(name, value)| (LocationSegment::Property(name), value))
        } else if let Some(array) = parent.as_array() {
            let item = array.elements().enumerate().find(|(_, value)| contains_target(value));
            item.map(|(index, value)| (LocationSegment::Index(index), value))
        } else {
            None
        };
        let Some((segment, value)) = child else {
            return truncate_text(&path, MAX_TEXT_CHARACTERS);
        };
        append_segment(&mut path, &segment);
        parent = value;
    }
}
