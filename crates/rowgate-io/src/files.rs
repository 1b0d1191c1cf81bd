//! Reads small documents into memory: contracts, schemas and the files that they refer to.

use std::{
    io::Read,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use rowgate_core::{contract::Resolver, limits, redact_credentials};

use crate::{
    database::Database,
    error::{Context, Error},
    location::Location,
    registry::{databases::split_file_scheme, reserved::ensure_not_reserved},
    storage::{
        file_version::{FileVersion, ModificationGuard},
        read::open_byte_stream,
    },
};

/// A [`Resolver`] for local files and object stores. It does not fetch HTTP URLs.
pub struct FileResolver;

impl Resolver for FileResolver {
    fn join(&self, base: &str, reference: &str) -> String {
        let (database_scheme, database_path) = split_file_scheme(reference);
        if !database_scheme.is_empty() {
            return format!("{database_scheme}{}", self.join(base, database_path));
        }
        if reference.contains("://") || reference.starts_with("${") {
            return reference.to_owned();
        }

        let scheme_length = base.find("://").map_or(0, |offset| offset + "://".len());
        let (base_scheme, base_path) = base.split_at(scheme_length);
        let (path, selector) = reference.split_at(reference.find('#').unwrap_or(reference.len()));
        let scheme = if Path::new(path).is_absolute() { "" } else { base_scheme };
        let base_directory = Path::new(base_path).parent().unwrap_or(Path::new(""));
        // A file must have one name, so that a cycle of references is detected.
        let joined = normalize_path(&base_directory.join(path));
        format!("{scheme}{}{selector}", joined.display())
    }

    fn to_uri(&self, location: &str) -> String {
        if location.contains("://") {
            return location.to_owned();
        }
        let path = std::path::absolute(location).unwrap_or_else(|_| location.into());
        format!("file://{}", path.display())
    }

    fn redact_location(&self, location: &str) -> String {
        match location.split_once('#') {
            Some((url, selector)) if Database::is_query(selector) => redact_credentials(url),
            _ => redact_credentials(location),
        }
    }

    fn read(&self, location: &str) -> Result<Vec<u8>, String> {
        if location.starts_with("http://") || location.starts_with("https://") {
            return Err(format!(
                "{} is not fetched, because HTTP references are not supported; save it in the schema's directory and reference that file",
                self.redact_location(location)
            ));
        }
        Location::parse(location)
            .and_then(|location| read_to_bytes(&location, limits::MAX_CONTRACT_BYTES))
            .map_err(|error| error.to_string())
    }
}

/// Removes each `.`, and each `..` that follows a directory other than a symbolic link.
fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir
                if normalized.file_name().is_some() && !normalized.is_symlink() =>
            {
                normalized.pop();
            }
            _ => normalized.push(component),
        }
    }
    normalized
}

/// Reads all of a file, an object or standard input, decompressed.
///
/// # Errors
///
/// Returns [`Error::LimitExceeded`] if the content is larger than `max_bytes`, and
/// [`Error::Modified`] if a file changes during the read.
pub fn read_to_bytes(location: &Location, max_bytes: usize) -> Result<Vec<u8>, Error> {
    ensure_not_reserved(location)?;
    let version = FileVersion::from_endpoint(&location.endpoint);
    let reader = open_byte_stream(location, &Arc::default())?;
    let guard =
        version.map(|version| ModificationGuard::open(&location.endpoint, version)).transpose()?;

    let metadata = location.path().and_then(|path| path.metadata().ok());
    let file_size = metadata.map_or(0, |metadata| metadata.len() as usize);
    let mut bytes = Vec::with_capacity(file_size.min(max_bytes) + 1);
    let result = reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    // A concurrent modification takes precedence over the read error that it causes.
    if let Some(guard) = guard {
        guard.verify()?;
    }

    if result.context(Error::io, location)? > max_bytes {
        let message = format!("is larger than {} MiB", max_bytes >> 20);
        return Err(Error::limit_exceeded(message).within(location));
    }
    Ok(bytes)
}
