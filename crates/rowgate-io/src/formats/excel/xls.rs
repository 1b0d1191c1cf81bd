//! Reads a sheet of an xls (BIFF) workbook, which is loaded into memory.

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use calamine::{Data, Reader, SheetType, SheetVisible, Xls};

use super::{
    merges::MergedRange,
    number_format::NumberFormat,
    read::{SheetInfo, select_sheet},
    table::SheetTable,
    value::CellValue,
};
use crate::error::{Error, Result};

// Record types, from MS-XLS section 2.3.
const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000a;
const BOUND_SHEET: u16 = 0x0085;
const MULTIPLE_RK: u16 = 0x00bd;
const XF: u16 = 0x00e0;
const NUMBER: u16 = 0x0203;
const RK: u16 = 0x027e;
const FORMAT: u16 = 0x041e;
const BOF: u16 = 0x0809;
const BIFF8_VERSION: usize = 0x0600;

/// Adds the cells of the sheet called `sheet_name`, or of the first visible one, to `table`.
pub fn read_sheet(
    mut file: impl Read,
    sheet_name: Option<&str>,
    table: &mut SheetTable<'_>,
) -> Result<()> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::io)?;
    let mut workbook = Xls::new(Cursor::new(&bytes)).map_err(Error::malformed)?;
    let describe_sheet = |sheet: &calamine::Sheet| SheetInfo {
        name: sheet.name.clone(),
        is_visible_worksheet: sheet.visible == SheetVisible::Visible
            && sheet.typ == SheetType::WorkSheet,
    };
    let sheets: Vec<_> = workbook.sheets_metadata().iter().map(describe_sheet).collect();
    let sheet_index = select_sheet(&sheets, sheet_name, table)?;
    let sheet_name = &sheets[sheet_index].name;

    let merged_ranges = workbook.merge_cells_by_sheet_name(sheet_name).map_err(Error::malformed)?;
    let convert_range = |range: calamine::Dimensions| MergedRange {
        rows: range.start.0 as usize..range.end.0 as usize + 1,
        columns: range.start.1 as usize..range.end.1 as usize + 1,
    };
    table.set_merged_ranges(merged_ranges.into_iter().map(convert_range).collect());

    let stream = read_workbook_stream(&bytes).map_err(Error::malformed)?;
    let padded_cells = find_padded_cells(&stream, sheet_index)
        .ok_or_else(|| Error::malformed("a BIFF record is truncated; the workbook is corrupt"))?;
    let range = workbook.worksheet_range(sheet_name).map_err(Error::malformed)?;
    let (first_row, first_column) = range.start().unwrap_or_default();
    for (row, column, data) in range.used_cells() {
        let row = first_row as usize + row;
        let column = first_column as usize + column;
        let format = padded_cells.get(&(row, column)).unwrap_or(&NumberFormat::General);
        table.add_cell(row, column, convert_cell(data, format))?;
    }
    Ok(())
}

fn convert_cell(data: &Data, format: &NumberFormat) -> Option<CellValue> {
    let convert_number = |text: String| {
        CellValue::parse_number(&text, format, false).unwrap_or(CellValue::Error(text))
    };
    Some(match data {
        Data::Empty => return None,
        Data::String(text) => CellValue::Text(text.clone()),
        Data::Int(number) => convert_number(number.to_string()),
        // Scientific notation tells `parse_number` that a large integer may have lost digits.
        Data::Float(number) => convert_number(format!("{number:e}")),
        Data::Bool(value) => CellValue::Bool(*value),
        Data::DateTime(serial) => CellValue::from_serial(serial),
        Data::DateTimeIso(text) | Data::DurationIso(text) => CellValue::Temporal(text.clone()),
        Data::Error(error) => CellValue::Error(error.to_string()),
    })
}

/// Extracts the BIFF stream from the compound `file`. BIFF5 names it `Book`.
fn read_workbook_stream(file: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut container = cfb::CompoundFile::open(Cursor::new(file))?;
    let name = if container.is_stream("Workbook") { "Workbook" } else { "Book" };
    let mut stream = Vec::new();
    container.open_stream(name)?.read_to_end(&mut stream)?;
    Ok(stream)
}

fn read_u16(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

/// Iterates over the type and the data of each record in the substream at the start of `bytes`.
fn iterate_records(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        let record_type = read_u16(bytes, 0)? as u16;
        let (data, remainder) = bytes.get(4..)?.split_at_checked(read_u16(bytes, 2)?)?;
        bytes = remainder;
        // An embedded chart is a nested substream.
        depth += i32::from(record_type == BOF) - i32::from(record_type == EOF);
        (depth > 0).then_some((record_type, data))
    })
}

/// Returns the zero-padding formats of a sheet by row and column, since calamine does not expose
/// them. Returns `None` if a record is truncated.
fn find_padded_cells(
    stream: &[u8],
    sheet_index: usize,
) -> Option<HashMap<(usize, usize), NumberFormat>> {
    let mut is_biff8 = false;
    let mut padding_formats = HashMap::new();
    let mut format_ids = Vec::new();
    let mut sheet_offsets = Vec::new();
    for (record_type, data) in iterate_records(stream) {
        match record_type {
            BOF => is_biff8 = read_u16(data, 0)? == BIFF8_VERSION,
            XF => format_ids.push(read_u16(data, 2)?),
            BOUND_SHEET => sheet_offsets.push(u32::from_le_bytes(*data.first_chunk()?) as usize),
            FORMAT => {
                let is_utf16 = is_biff8 && data.get(4).is_some_and(|flags| flags & 1 == 1);
                let encoding =
                    if is_utf16 { encoding_rs::UTF_16LE } else { encoding_rs::WINDOWS_1252 };
                let code = data.get(if is_biff8 { 5 } else { 3 }..).unwrap_or_default();
                let format = NumberFormat::from_code(&encoding.decode_without_bom_handling(code).0);
                if matches!(format, NumberFormat::ZeroPadded(_)) {
                    padding_formats.insert(read_u16(data, 0)?, format);
                }
            }
            _ => {}
        }
    }

    let mut cells = HashMap::new();
    if padding_formats.is_empty() {
        return Some(cells);
    }
    for (record_type, data) in iterate_records(stream.get(*sheet_offsets.get(sheet_index)?..)?) {
        let cell_count = match record_type {
            NUMBER | RK | FORMULA => 1,
            MULTIPLE_RK => data.len().saturating_sub(6) / 6,
            _ => 0,
        };
        for index in 0..cell_count {
            let format_id = format_ids.get(read_u16(data, 4 + 6 * index)?);
            if let Some(format) = format_id.and_then(|id| padding_formats.get(id)) {
                cells.insert((read_u16(data, 0)?, read_u16(data, 2)? + index), format.clone());
            }
        }
    }
    Some(cells)
}
