//! Opens a workbook and selects the sheet to read.

use std::io::{Read, Seek};

use rowgate_core::formatting::format_list;

use super::{table::SheetTable, xls, xlsx};
use crate::{
    error::{Error, Result},
    location::Location,
    source::{ReadSettings, Source, SourceDiagnostic, typed::ThreadedSource},
    storage::read::open_seekable,
};

/// The signature of an OLE compound file: an xls workbook, or an encrypted xlsx workbook.
const COMPOUND_FILE_MAGIC: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

/// Opens the sheet that the selector of `location` names. The content decides between xls and xlsx.
pub fn open_reader(location: &Location, settings: &ReadSettings) -> Result<Box<dyn Source>> {
    let mut file = open_seekable(location, settings)?;
    let sheet_name = location.selector.clone();
    let settings = settings.clone();
    ThreadedSource::spawn(location.to_string().into(), move |source, sender| {
        let mut magic = [0; 4];
        if file.read_exact(&mut magic).and_then(|()| file.rewind()).is_err() {
            return Err(Error::malformed("the file is empty or is not a workbook").within(&source));
        }

        let temp_directory = settings.temp_dir.clone();
        let mut table = SheetTable::new(source.clone(), settings, sender);
        let sheet_name = sheet_name.as_deref();
        let result = if magic == COMPOUND_FILE_MAGIC {
            xls::read_sheet(file, sheet_name, &mut table)
        } else {
            xlsx::read_sheet(file, sheet_name, &temp_directory, &mut table)
        };
        result.map_err(|error| error.within(&source))?;
        table.finish()
    })
}

pub struct SheetInfo {
    pub name: String,
    /// False for a hidden sheet or a chart sheet.
    pub is_visible_worksheet: bool,
}

/// Returns the index of the sheet called `sheet_name`, ignoring letter case.
///
/// With `None`, selects the first visible worksheet, and adds a note to `table` if there are others.
pub fn select_sheet(
    sheets: &[SheetInfo],
    sheet_name: Option<&str>,
    table: &mut SheetTable<'_>,
) -> Result<usize> {
    let all_names = format_list(sheets.iter().map(|sheet| sheet.name.as_str()));
    if let Some(sheet_name) = sheet_name {
        return sheets
            .iter()
            .position(|sheet| sheet.name.to_lowercase() == sheet_name.to_lowercase())
            .ok_or_else(|| {
                Error::not_found(format!(
                    "sheet `{sheet_name}` does not exist (found: {all_names})"
                ))
            });
    }

    let index = sheets.iter().position(|sheet| sheet.is_visible_worksheet).ok_or_else(|| {
        Error::not_found(format!(
            "no worksheet is visible; add `#name` to select one of: {all_names}"
        ))
    })?;
    if sheets.len() > 1 {
        table.add_diagnostic(SourceDiagnostic::Note(format!(
            "{}: only the first visible sheet was read; add `#name` to select one of: {all_names}",
            table.source()
        )));
    }
    Ok(index)
}
