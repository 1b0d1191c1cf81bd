//! The details of one rule failure. Readers that run an XSD produce them too.

/// The data that is specific to one failure. Each field that is set overrides the rule's default.
#[derive(Debug, Clone, Default)]
pub struct FailureDetail {
    /// The `error_reason`. It must not quote the data.
    pub reason: Option<String>,
    /// Text that may quote the data. It is appended to the reason unless a field is sensitive.
    pub detail: Option<String>,
    /// The path of the field that failed.
    pub field: Option<String>,
    /// The value that failed.
    pub value: Option<String>,
    /// The `code` in the violations output.
    pub code: Option<String>,
    /// The line of the failure, if it is more precise than the first line of the record.
    pub line: Option<u64>,
    /// If set, this entry is a summary of that many omitted failures.
    pub omitted_count: Option<u64>,
    /// Whether validation stopped early, so that `omitted_count` is not the true count.
    pub is_count_incomplete: bool,
}

impl FailureDetail {
    /// Creates the details of a failure that overrides only the `reason`.
    pub fn from_reason(reason: String) -> Option<Box<Self>> {
        Some(Box::new(Self { reason: Some(reason), ..Self::default() }))
    }

    /// Creates the details of a failure in which evaluating `expression` returned `error`.
    pub fn from_expression_error(expression: &str, error: String) -> Option<Box<Self>> {
        let reason = Some(format!("{expression} could not be computed"));
        Some(Box::new(Self { reason, detail: Some(error), ..Self::default() }))
    }
}
