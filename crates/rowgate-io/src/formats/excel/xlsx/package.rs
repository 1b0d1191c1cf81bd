//! The zip package of a workbook, and the relationships that locate its parts.

use std::{
    collections::HashMap,
    io::{Read, Seek},
};

use zip::{ZipArchive, read::ZipFile};

use super::xml::{XmlPart, get_attribute, get_flag};
use crate::{
    error::{Error, Result},
    formats::excel::read::SheetInfo,
};

/// An Open Packaging Conventions archive.
pub struct Package<R>(ZipArchive<R>);

/// The contents of the workbook part. Paths are relative to the root of the package.
pub struct Workbook {
    pub sheets: Vec<SheetInfo>,
    /// The path of each of `sheets`, in the same order.
    pub sheet_paths: Vec<String>,
    pub styles_path: String,
    pub shared_strings_path: String,
    /// Whether date serial numbers count from 1904 instead of 1900.
    pub is_1904: bool,
}

struct Relationship {
    /// The last segment of the relationship's type URI, such as `worksheet`.
    kind: String,
    /// The target, relative to the root of the package.
    path: String,
}

/// The relationships of one part, by ID.
type Relationships = HashMap<String, Relationship>;

/// Returns the target of a relationship of `kind`, or `default` if there is none.
fn find_path(relationships: &Relationships, kind: &str, default: &str) -> String {
    let relationship = relationships.values().find(|relationship| relationship.kind == kind);
    relationship.map_or(default, |relationship| &relationship.path).to_owned()
}

/// Returns a comparable form of `path`. Part names ignore case, and some writers use backslashes.
fn normalize_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/").to_ascii_lowercase()
}

impl<R: Read + Seek> Package<R> {
    pub fn open(file: R) -> Result<Self> {
        ZipArchive::new(file).map(Self).map_err(|error| {
            Error::malformed(format!("the file is not a valid xlsx workbook: {error}"))
        })
    }

    /// Opens the part at `path`, or returns `None` if it does not exist.
    pub fn find_part(&mut self, path: &str) -> Result<Option<ZipFile<'_, R>>> {
        let path = normalize_path(path);
        let index = self
            .0
            .file_names()
            .position(|name| name.is_ok_and(|name| normalize_path(&name) == path));
        index.map(|index| self.0.by_index(index)).transpose().map_err(Error::malformed)
    }

    pub fn open_part(&mut self, path: &str) -> Result<ZipFile<'_, R>> {
        self.find_part(path)?.ok_or_else(|| {
            Error::malformed(format!("the part `{path}` is missing; the workbook is corrupt"))
        })
    }

    /// Reads the relationships of the part at `path`, or of the package if `path` is empty.
    fn read_relationships(&mut self, path: &str) -> Result<Relationships> {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mut relationships = Relationships::new();
        let Some(part) = self.find_part(&format!("{directory}/_rels/{name}.rels"))? else {
            return Ok(relationships);
        };
        XmlPart::new(part).for_each_element(|element| {
            let Some(id) = get_attribute(element, "Id")? else { return Ok(()) };
            let kind = get_attribute(element, "Type")?.unwrap_or_default();
            let target = get_attribute(element, "Target")?.unwrap_or_default();
            let base = if target.starts_with('/') { "" } else { directory };
            let relationship = Relationship {
                kind: kind.rsplit('/').next().unwrap_or_default().to_owned(),
                path: normalize_path(&format!("{base}/{target}")),
            };
            relationships.insert(id.into_owned(), relationship);
            Ok(())
        })?;
        Ok(relationships)
    }

    pub fn read_workbook(&mut self) -> Result<Workbook> {
        let path = find_path(&self.read_relationships("")?, "officeDocument", "xl/workbook.xml");
        let relationships = self.read_relationships(&path)?;
        let mut workbook = Workbook {
            sheets: Vec::new(),
            sheet_paths: Vec::new(),
            styles_path: find_path(&relationships, "styles", "xl/styles.xml"),
            shared_strings_path: find_path(&relationships, "sharedStrings", "xl/sharedStrings.xml"),
            is_1904: false,
        };
        XmlPart::new(self.open_part(&path)?).for_each_element(|element| {
            match element.local_name().as_ref() {
                "workbookPr" => workbook.is_1904 |= get_flag(element, "date1904")?,
                "sheet" => {
                    let id = get_attribute(element, "id")?.unwrap_or_default();
                    let relationship = relationships.get(&*id);
                    let state = get_attribute(element, "state")?;
                    let is_chart =
                        relationship.is_some_and(|relationship| relationship.kind == "chartsheet");
                    workbook.sheets.push(SheetInfo {
                        name: get_attribute(element, "name")?.unwrap_or_default().into_owned(),
                        is_visible_worksheet: !is_chart
                            && !matches!(state.as_deref(), Some("hidden" | "veryHidden")),
                    });
                    let sheet_path = relationship.map_or(&*id, |relationship| &relationship.path);
                    workbook.sheet_paths.push(sheet_path.to_owned());
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(workbook)
    }
}
