//! Rejects the data files of Delta Lake, Iceberg and Hudi tables.
//!
//! Only a table's metadata determines which of its files and rows are current.

use std::{
    collections::HashSet,
    fmt::Display,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::{
    error::{Context, Error, Result},
    location::Object,
};

const METADATA_DIRECTORIES: [&str; 3] = ["_delta_log", ".hoodie", "metadata"];

/// Matches table metadata, manifest lists and manifests. `metadata` alone is too common a directory name.
static ICEBERG_FILE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^((v[0-9]+|[0-9]+-[^.]+)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text|snap-[0-9]+-.+\.avro|[0-9a-f-]{36}-m[0-9]+\.avro)$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns the table format, with its article, whose metadata is `directory_name/entry_name`.
fn identify_format(directory_name: &str, entry_name: &str) -> Option<&'static str> {
    match directory_name {
        "_delta_log" => Some("a Delta Lake"),
        ".hoodie" => Some("a Hudi"),
        "metadata" if ICEBERG_FILE_NAME.is_match(entry_name) => Some("an Iceberg"),
        _ => None,
    }
}

fn build_unsupported_table_error(table_root: impl Display, format: &str) -> Error {
    Error::unsupported(format!(
        "{table_root} is {format} table, which is not supported: its data files include deleted and superseded rows; export the table's current snapshot and read that"
    ))
}

/// Caches the directories that were probed, since the files of a data set share their ancestors.
#[derive(Default)]
pub struct TableDetector {
    probed_paths: HashSet<PathBuf>,
    probed_prefixes: HashSet<String>,
}

impl TableDetector {
    /// Fails if `directory` is a table's root or is inside one.
    pub fn ensure_not_local_table(&mut self, directory: &Path) -> Result<()> {
        let directory = Path::new(".").join(directory);
        if !directory.is_dir() || !self.probed_paths.insert(directory.clone()) {
            return Ok(());
        }

        let resolved = directory.canonicalize().context(Error::io, directory.display())?;
        for ancestor in resolved.ancestors() {
            if ancestor != directory && !self.probed_paths.insert(ancestor.to_owned()) {
                continue;
            }
            if let Some(format) = probe_directory(ancestor) {
                return Err(build_unsupported_table_error(ancestor.display(), format));
            }
        }
        Ok(())
    }

    /// Fails if an ancestor of `object`'s key is a table's root.
    pub fn ensure_no_enclosing_table(&mut self, object: &Object) -> Result<()> {
        let prefix_ends = object.key.match_indices('/').map(|(offset, _)| offset + 1);
        for prefix_end in std::iter::once(0).chain(prefix_ends) {
            let prefix = &object.key[..prefix_end];
            if !self.probed_prefixes.insert(object.with_key(prefix).to_string()) {
                continue;
            }
            for name in METADATA_DIRECTORIES {
                let entries = object.with_key(&format!("{prefix}{name}")).list_first_page()?;
                ensure_no_listed_tables(&entries, &[prefix])?;
            }
        }
        Ok(())
    }
}

/// Returns the format of the table whose root is `directory`, if there is one.
fn probe_directory(directory: &Path) -> Option<&'static str> {
    for name in METADATA_DIRECTORIES {
        let Ok(entries) = directory.join(name).read_dir() else { continue };
        let mut formats = entries
            .flatten()
            .filter_map(|entry| identify_format(name, &entry.file_name().to_string_lossy()));
        if let Some(format) = identify_format(name, "").or_else(|| formats.next()) {
            return Some(format);
        }
    }
    None
}

/// Fails if `listing` has the metadata of a table that contains one of `selected_keys`.
pub fn ensure_no_listed_tables(listing: &[(Object, u64)], selected_keys: &[&str]) -> Result<()> {
    let mut unselected_roots = HashSet::new();
    for (object, _) in listing {
        let mut root_length = 0;
        for (name, entry_name) in object.key.split('/').zip(object.key.split('/').skip(1)) {
            let root = &object.key[..root_length];
            if let Some(format) = identify_format(name, entry_name)
                && unselected_roots.insert(root)
                && selected_keys.iter().any(|key| key.starts_with(root))
            {
                return Err(build_unsupported_table_error(object.with_key(root), format));
            }
            root_length += name.len() + 1;
        }
    }
    Ok(())
}
