//! Streams a sheet of an xlsx workbook.
//!
//! calamine is not used for xlsx: it loads all shared strings into memory, and converts numbers to
//! floats, which lose digits of long integers.

mod package;
mod shared_strings;
mod styles;
mod worksheet;
mod xml;

use std::{
    io::{BufReader, Read, Seek},
    path::Path,
};

use self::{package::Package, shared_strings::SharedStrings, worksheet::CellReader};
use super::{read::select_sheet, table::SheetTable};
use crate::error::Result;

/// Adds the cells of the sheet called `sheet_name`, or of the first visible one, to `table`.
pub fn read_sheet(
    file: impl Read + Seek,
    sheet_name: Option<&str>,
    temp_directory: &Path,
    table: &mut SheetTable<'_>,
) -> Result<()> {
    let mut package = Package::open(BufReader::new(file))?;
    let workbook = package.read_workbook()?;
    let sheet_path = &workbook.sheet_paths[select_sheet(&workbook.sheets, sheet_name, table)?];

    let styles = match package.find_part(&workbook.styles_path)? {
        Some(part) => styles::read_styles(part)?,
        None => Vec::new(),
    };
    let strings_part = package.find_part(&workbook.shared_strings_path)?;
    let shared_strings = SharedStrings::read(strings_part, temp_directory)?;

    // Merged ranges are stored after the cells. A byte search avoids a second parse if there are none.
    if worksheet::may_have_merged_ranges(package.open_part(sheet_path)?)? {
        table.set_merged_ranges(worksheet::read_merged_ranges(package.open_part(sheet_path)?)?);
    }
    let mut cells = CellReader { styles, shared_strings, is_1904: workbook.is_1904 };
    cells.read_cells(package.open_part(sheet_path)?, table)
}
