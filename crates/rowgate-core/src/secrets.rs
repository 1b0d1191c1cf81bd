//! Redacts credentials in URLs.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The placeholder for a sensitive value in a report.
pub const REDACTED: &str = "***";

const SECRET_PARAMETERS: [&str; 4] = ["password=", "secret=", "pem=", "sig="];

/// Replaces each byte of every URL password and secret parameter in `text` with `*`.
pub fn redact_credentials(text: &str) -> String {
    static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
        let names = SECRET_PARAMETERS.join("|");
        Regex::new(&format!(r"(://[^:/\s]*:)(\S*)(@)|(\b(?:{names}))([^&#\s\x22']*)()"))
            .expect("the credential pattern is a valid regex")
    });
    let redact = |captures: &Captures<'_>| {
        let (_, [prefix, credential, suffix]) = captures.extract();
        format!("{prefix}{}{suffix}", "*".repeat(credential.len()))
    };
    CREDENTIAL.replace_all(text, redact).into_owned()
}

/// Returns whether byte `offset` of the URL `template` is in its user name, its password or a secret parameter.
pub fn is_credential_offset(template: &str, offset: usize) -> bool {
    let (prefix, suffix) = template.split_at(offset);
    let is_secret_parameter = prefix.contains('?')
        && SECRET_PARAMETERS.iter().chain(&["username="]).any(|name| prefix.ends_with(name));
    let is_user_info = prefix.contains("://")
        && !prefix.contains('#')
        && suffix.split('#').next().is_some_and(|rest| rest.contains('@'));
    is_secret_parameter || is_user_info
}
