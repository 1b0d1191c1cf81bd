//! Access to the files that a contract refers to. The core performs no I/O itself.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::yaml;
use crate::diagnostics::SourceFile;

/// Resolves and reads locations on behalf of the core.
pub trait Resolver: Send + Sync {
    /// Resolves `reference` relative to the file at `base`.
    fn join(&self, base: &str, reference: &str) -> String;

    /// Converts `location` to an unescaped URI, for use as the base URI of a schema.
    fn to_uri(&self, location: &str) -> String;

    /// Returns `location` with its credentials removed.
    fn redact_location(&self, location: &str) -> String;

    /// Reads the bytes at a location or URI. The error is a message for the user.
    fn read(&self, location: &str) -> Result<Vec<u8>, String>;
}

/// Returns the encoding named in the XML declaration at the start of `bytes`, if there is one.
pub fn detect_xml_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let attribute = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    let label = attribute.split(|byte| b"'\"".contains(byte)).nth(1)?;
    // A declaration that is readable as ASCII cannot be UTF-16, even if its label says so.
    Encoding::for_label(label).map(Encoding::output_encoding)
}

/// Reads the file at `location` and decodes it with [`decode_text`].
pub fn read_text(location: &str, resolver: &dyn Resolver) -> Result<String, String> {
    let bytes = resolver.read(location)?;
    decode_text(&bytes, &resolver.redact_location(location)).map(Cow::into_owned)
}

/// Decodes `bytes` by their byte order mark or XML declaration, or as UTF-8.
///
/// `file_name` appears only in the error message.
pub fn decode_text<'a>(bytes: &'a [u8], file_name: &str) -> Result<Cow<'a, str>, String> {
    let (text, encoding, has_errors) = detect_xml_encoding(bytes).unwrap_or(UTF_8).decode(bytes);
    if has_errors {
        return Err(format!("{file_name} is not text in the {} encoding", encoding.name()));
    }
    Ok(text)
}

/// Reads a schema as JSON or XML text. A `.yaml` or `.yml` file is converted to JSON.
pub fn read_schema(location: &str, resolver: &dyn Resolver) -> Result<String, String> {
    let text = read_text(location, resolver)?;
    if !location.ends_with(".yaml") && !location.ends_with(".yml") {
        return Ok(text);
    }
    yaml::parse(SourceFile { name: location.to_owned(), text })
        .map(|node| node.to_json())
        .map_err(|error| error.to_string())
}
