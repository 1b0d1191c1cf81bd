//! Expands a directory or a glob, local or in an object store, to the files of a data set.

use std::{
    collections::HashSet,
    io,
    path::{Component, Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use crate::{
    error::{Context, Error, Result},
    location::{Endpoint, Location, Object},
    storage::file_version::FileVersion,
    tables::table_formats::{TableDetector, ensure_no_listed_tables},
};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MAX_DIRECTORY_DEPTH: usize = 32;
const GLOB_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One file or object of a listing, or an endpoint that requires no listing.
pub struct ListedFile {
    pub endpoint: Endpoint,
    /// The size in bytes, if it is known.
    pub size: Option<u64>,
    /// Set only for a regular file. An object carries its own ETag.
    pub version: Option<FileVersion>,
    /// The names of its directories below the listed directory, or in the wildcard part of a glob.
    pub directories: Vec<String>,
}

impl ListedFile {
    fn new(endpoint: Endpoint, size: Option<u64>) -> Self {
        let version = FileVersion::from_endpoint(&endpoint);
        Self { endpoint, size, version, directories: Vec::new() }
    }
}

/// Lists the locations of one input, and rejects the data files of table formats.
pub struct Lister {
    tables: TableDetector,
    /// A shell expands an unquoted glob to several locations, which must be rejected as the glob is.
    has_multiple_locations: bool,
}

impl Lister {
    pub fn new(location_count: usize) -> Self {
        Self { tables: TableDetector::default(), has_multiple_locations: location_count > 1 }
    }

    /// Returns the files of a glob or a directory, sorted by name, and any other endpoint as it is.
    pub fn list_files(&mut self, endpoint: &Endpoint) -> Result<Vec<ListedFile>> {
        let files = match endpoint {
            Endpoint::File(path) => self.list_local_files(path)?,
            Endpoint::Object(object) => self.list_objects(object)?,
            Endpoint::Stdio | Endpoint::Database(_) | Endpoint::Topic(_) | Endpoint::Memory(_) => {
                vec![ListedFile::new(endpoint.clone(), None)]
            }
        };
        if files.is_empty() {
            return Err(Error::not_found(
                "no input files match; check the path or the glob pattern",
            )
            .within(endpoint));
        }
        Ok(files)
    }

    fn list_local_files(&mut self, path: &Path) -> Result<Vec<ListedFile>> {
        // An existing path is literal, even if its name contains a wildcard character.
        let pattern = path.to_str().filter(|text| text.contains(WILDCARDS) && !path.exists());
        let mut paths_and_sizes = Vec::new();
        let base = match pattern {
            Some(pattern) => collect_glob_matches(pattern, &mut paths_and_sizes)?,
            None => {
                collect_files(path, 0, &mut paths_and_sizes)?;
                path
            }
        };

        let is_data_set = pattern.is_some() || path.is_dir();
        if is_data_set {
            self.tables.ensure_not_local_table(base)?;
        }

        let mut seen_paths = HashSet::new();
        let mut files = Vec::new();
        for (file, size) in paths_and_sizes {
            if !seen_paths.insert(file.clone()) {
                continue;
            }
            if is_data_set || self.has_multiple_locations {
                self.tables.ensure_not_local_table(file.parent().unwrap_or(base))?;
            }
            let mut directories = get_relative_components(base, &file);
            directories.pop();
            files.push(ListedFile { directories, ..ListedFile::new(Endpoint::File(file), size) });
        }
        Ok(files)
    }

    fn list_objects(&mut self, address: &Object) -> Result<Vec<ListedFile>> {
        let key = address.key.as_str();
        let may_be_object = !key.is_empty() && !key.ends_with('/') && !key.contains('*');
        if may_be_object && let Some((object, size)) = address.head()? {
            if self.has_multiple_locations {
                self.tables.ensure_no_enclosing_table(&object)?;
            }
            return Ok(vec![ListedFile::new(Endpoint::Object(object), Some(size))]);
        }

        let (base, wildcard_part) = split_glob(key);
        let base = base.trim_end_matches('/');
        let pattern = match wildcard_part {
            "" => None,
            _ => Some(Pattern::new(key).context(Error::invalid_location, address)?),
        };
        let mut listing = address.list(base)?;
        listing.sort_by(|(left, _), (right, _)| left.key.cmp(&right.key));

        let base_prefix = format!("{base}/");
        let mut selected_keys = vec![base_prefix.as_str()];
        let mut files = Vec::new();
        for (object, size) in &listing {
            let mut names = get_relative_components(Path::new(base), Path::new(&object.key));
            let is_selected = match &pattern {
                Some(pattern) => {
                    pattern.matches_with(&object.key, GLOB_OPTIONS)
                        && !is_excluded_from_glob(&names, wildcard_part)
                }
                None => !names.iter().any(|name| is_hidden(name)),
            };
            // Some clients store an empty object for each directory.
            let is_placeholder = *size == 0 && !has_extension(&object.key);
            if is_selected && !is_placeholder {
                names.pop();
                selected_keys.push(&object.key);
                let file = ListedFile::new(Endpoint::Object(object.clone()), Some(*size));
                files.push(ListedFile { directories: names, ..file });
            }
        }

        ensure_no_listed_tables(&listing, &selected_keys)?;
        if !base.is_empty() {
            self.tables.ensure_no_enclosing_table(&address.with_key(base))?;
        }
        Ok(files)
    }
}

/// Whether `key` has a file extension. The dot in the partition name `rate=1.5` does not start one.
fn has_extension(key: &str) -> bool {
    let path = Path::new(key);
    let is_partition = path.file_name().is_some_and(|name| name.to_string_lossy().contains('='));
    path.extension().is_some_and(|extension| {
        !is_partition || extension.to_string_lossy().starts_with(char::is_alphabetic)
    })
}

/// Splits `pattern` before its first component with a wildcard.
fn split_glob(pattern: &str) -> (&str, &str) {
    let Some(wildcard_offset) = pattern.find(WILDCARDS) else { return (pattern, "") };
    pattern.split_at(pattern[..wildcard_offset].rfind('/').map_or(0, |offset| offset + 1))
}

/// Returns the components of `path` after its prefix `base`.
fn get_relative_components(base: &Path, path: &Path) -> Vec<String> {
    let is_significant = |component: &Component<'_>| *component != Component::CurDir;
    let base_length = base.components().filter(is_significant).count();
    let components = path.components().filter(is_significant).skip(base_length);
    components.map(|component| component.as_os_str().to_string_lossy().into_owned()).collect()
}

/// Whether `name` is that of a marker or an uncommitted file: `_SUCCESS`, `_temporary`, `.part-0.crc`.
///
/// As in Spark, `_source=web` is a partition directory.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

/// Whether a glob's match has a hidden component that `wildcard_part` does not match explicitly.
///
/// A file such as `_2026.csv` is not excluded, since its extension shows that it contains data.
fn is_excluded_from_glob(names: &[String], wildcard_part: &str) -> bool {
    let is_requested = |name: &str| {
        let mut explicit_parts = wildcard_part.split('/').filter(|part| is_hidden(part));
        explicit_parts.any(|part| Pattern::new(part).is_ok_and(|pattern| pattern.matches(name)))
    };
    let data_file_name =
        names.last().filter(|name| Location::from_path(name.into()).resolve_format(None).is_some());
    let checked_names = &names[..names.len() - usize::from(data_file_name.is_some())];
    checked_names.iter().any(|name| is_hidden(name) && !is_requested(name))
}

/// Appends the files that `pattern` matches, and returns its directory before the first wildcard.
fn collect_glob_matches<'a>(
    pattern: &'a str,
    files: &mut Vec<(PathBuf, Option<u64>)>,
) -> Result<&'a Path> {
    let (base, wildcard_part) = split_glob(pattern);
    let base = Path::new(base);
    for path in glob::glob_with(pattern, GLOB_OPTIONS).context(Error::invalid_location, pattern)? {
        let path = path.map_err(io::Error::other).context(Error::io, pattern)?;
        if !is_excluded_from_glob(&get_relative_components(base, &path), wildcard_part) {
            collect_files(&path, 0, files)?;
        }
    }
    Ok(base)
}

/// Appends `path` with its size, or the files below it if it is a directory.
fn collect_files(path: &Path, depth: usize, files: &mut Vec<(PathBuf, Option<u64>)>) -> Result<()> {
    let metadata = path.metadata().context(Error::io, path.display())?;
    if !metadata.is_dir() {
        files.push((path.to_owned(), metadata.is_file().then_some(metadata.len())));
        return Ok(());
    }
    if depth > MAX_DIRECTORY_DEPTH {
        let message = format!(
            "directories nest more than {MAX_DIRECTORY_DEPTH} levels deep; check for a symbolic link cycle"
        );
        return Err(Error::limit_exceeded(message).within(path.display()));
    }

    let mut names = Vec::new();
    for entry in path.read_dir().context(Error::io, path.display())? {
        names.push(entry.context(Error::io, path.display())?.file_name());
    }
    names.sort();
    for name in names {
        if !is_hidden(&name.to_string_lossy()) {
            collect_files(&path.join(name), depth + 1, files)?;
        }
    }
    Ok(())
}
