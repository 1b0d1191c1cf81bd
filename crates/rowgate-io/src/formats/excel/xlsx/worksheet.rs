//! The cells and merged ranges of a worksheet part.

use std::io::Read;

use quick_xml::events::{BytesStart, Event};
use rowgate_core::limits;

use super::{
    shared_strings::SharedStrings,
    styles::Style,
    xml::{XmlPart, get_attribute},
};
use crate::{
    error::{Error, Result},
    formats::excel::{
        merges::MergedRange, number_format::NumberFormat, table::SheetTable, value::CellValue,
    },
};

/// The maximum number of merged ranges in one sheet, which bounds their memory.
const MAX_MERGED_RANGES: usize = 2_000_000;

/// Parses a reference such as `B3` into zero-based row and column indexes.
fn parse_reference(reference: &str) -> Result<(usize, usize)> {
    let try_parse = || {
        let (letters, digits) =
            reference.split_at(reference.find(|character: char| character.is_ascii_digit())?);
        let mut column = 0u16;
        for letter in letters.chars().filter(|letter| *letter != '$') {
            column = column.checked_mul(26)?.checked_add(letter.to_digit(36)? as u16 - 9)?;
        }
        Some((parse_row_number(digits)?, usize::from(column.checked_sub(1)?)))
    };
    try_parse().ok_or_else(|| {
        Error::malformed(format!(
            "`{reference}` is not a valid cell reference; the workbook is corrupt"
        ))
    })
}

/// Parses a one-based row number into a zero-based index.
fn parse_row_number(digits: &str) -> Option<usize> {
    Some(digits.parse::<u32>().ok()?.checked_sub(1)? as usize)
}

/// Returns whether `part` contains the bytes `mergeCell`.
///
/// This reads the whole part, which also verifies its checksum before any cell is used.
pub fn may_have_merged_ranges(mut part: impl Read) -> Result<bool> {
    const ELEMENT_NAME: &[u8] = b"mergeCell";
    let mut window = Vec::new();
    let mut has_match = false;
    while part.by_ref().take(1 << 16).read_to_end(&mut window).map_err(Error::malformed)? > 0 {
        has_match |= memchr::memmem::find(&window, ELEMENT_NAME).is_some();
        // Keep the tail, in case a match spans two reads.
        window.drain(..window.len().saturating_sub(ELEMENT_NAME.len()));
    }
    Ok(has_match)
}

pub fn read_merged_ranges(part: impl Read) -> Result<Vec<MergedRange>> {
    let mut xml = XmlPart::new(part);
    let mut ranges = Vec::new();
    loop {
        xml.reset_limit();
        let element = match xml.next_event()? {
            Event::Start(element) if element.local_name().as_ref() == "mergeCell" => element,
            Event::Eof => return Ok(ranges),
            _ => continue,
        };
        if ranges.len() == MAX_MERGED_RANGES {
            return Err(Error::limit_exceeded(format!(
                "the sheet exceeds the limit of {MAX_MERGED_RANGES} merged ranges; unmerge its cells"
            )));
        }
        let reference = get_attribute(&element, "ref")?.unwrap_or_default();
        let Some((first, last)) = reference.split_once(':') else { continue };
        let (first_row, first_column) = parse_reference(first)?;
        let (last_row, last_column) = parse_reference(last)?;
        ranges.push(MergedRange {
            rows: first_row..last_row + 1,
            columns: first_column..limits::MAX_COLUMNS.min(last_column + 1),
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CellType {
    Number,
    SharedString,
    String,
    Bool,
    Error,
    Date,
}

/// The attributes of a `c` element.
struct CellAttributes {
    /// The zero-based row and column. If absent, the cell follows the previous one.
    position: Option<(usize, usize)>,
    style_index: usize,
    cell_type: CellType,
}

impl CellAttributes {
    fn parse(element: &BytesStart<'_>) -> Result<Self> {
        let mut cell = Self { position: None, style_index: 0, cell_type: CellType::Number };
        for attribute in element.attributes().with_checks(false) {
            let attribute = attribute.map_err(Error::malformed)?;
            match (attribute.key.as_ref(), &*attribute.value) {
                ("r", reference) => cell.position = Some(parse_reference(reference)?),
                ("s", index) => cell.style_index = index.parse().unwrap_or(0),
                ("t", "n") => cell.cell_type = CellType::Number,
                ("t", "s") => cell.cell_type = CellType::SharedString,
                ("t", "str" | "inlineStr" | "is") => cell.cell_type = CellType::String,
                ("t", "b") => cell.cell_type = CellType::Bool,
                ("t", "e") => cell.cell_type = CellType::Error,
                ("t", "d") => cell.cell_type = CellType::Date,
                ("t", other) => {
                    return Err(Error::malformed(format!(
                        "a cell has the unknown type `{other}`; the workbook is corrupt"
                    )));
                }
                _ => {}
            }
        }
        Ok(cell)
    }
}

/// Converts the cells of a worksheet, using the workbook's styles and shared strings.
pub struct CellReader {
    pub styles: Vec<Style>,
    pub shared_strings: SharedStrings,
    pub is_1904: bool,
}

impl CellReader {
    /// Adds every cell of the worksheet `part` to `table`.
    pub fn read_cells(&mut self, part: impl Read, table: &mut SheetTable<'_>) -> Result<()> {
        let mut xml = XmlPart::new(part);
        let mut row = 0;
        let mut column = 0;
        loop {
            xml.reset_limit();
            let attributes = match xml.next_event()? {
                Event::Start(element) if element.local_name().as_ref() == "c" => {
                    CellAttributes::parse(&element)?
                }
                Event::Start(element) if element.local_name().as_ref() == "row" => {
                    let number = get_attribute(&element, "r")?;
                    row = number.and_then(|number| parse_row_number(&number)).unwrap_or(row);
                    column = 0;
                    continue;
                }
                Event::End(element) if element.local_name().as_ref() == "row" => {
                    row += 1;
                    continue;
                }
                Event::End(element) if element.local_name().as_ref() == "sheetData" => {
                    return Ok(());
                }
                Event::Eof => {
                    return Err(Error::unsupported(
                        "the sheet is not a worksheet; add `#name` to select another",
                    ));
                }
                _ => continue,
            };
            (row, column) = attributes.position.unwrap_or((row, column));

            let CellContent { text, has_formula } = read_cell_content(&mut xml)?;
            let has_result = text
                .as_ref()
                .is_some_and(|text| !text.is_empty() || attributes.cell_type == CellType::String);
            let value = self.convert_cell(&attributes, text.unwrap_or_default())?;
            table.add_cell(row, column, value)?;
            if has_formula && !has_result {
                return Err(table.add_current_line(Error::unsupported(
                    "a formula has no stored result; open the workbook in a spreadsheet program \
                     and save it",
                )));
            }
            column += 1;
        }
    }

    fn convert_cell(&mut self, cell: &CellAttributes, text: String) -> Result<Option<CellValue>> {
        let style = self.styles.get(cell.style_index);
        let is_exact_text = style.is_some_and(|style| style.is_exact_text);
        let convert_text =
            |text| if is_exact_text { CellValue::ExactText(text) } else { CellValue::Text(text) };
        if text.is_empty() {
            return Ok(is_exact_text.then_some(CellValue::ExactText(text)));
        }

        Ok(Some(match cell.cell_type {
            CellType::String => convert_text(text),
            CellType::SharedString => convert_text(self.shared_strings.get_string(text.trim())?),
            CellType::Bool => match text.trim() {
                "1" | "true" => CellValue::Bool(true),
                "0" | "false" => CellValue::Bool(false),
                _ => {
                    return Err(Error::malformed(
                        "a boolean cell has a value other than 0 or 1; the workbook is corrupt",
                    ));
                }
            },
            CellType::Error => CellValue::Error(text),
            CellType::Date => CellValue::Temporal(text),
            CellType::Number => {
                let format = style.map_or(&NumberFormat::General, |style| &style.number_format);
                CellValue::parse_number(text.trim(), format, self.is_1904)
                    .unwrap_or(CellValue::Text(text))
            }
        }))
    }
}

struct CellContent {
    /// The inline string or the stored value.
    text: Option<String>,
    has_formula: bool,
}

/// Consumes the children and the end tag of a `c` element.
fn read_cell_content(xml: &mut XmlPart<impl Read>) -> Result<CellContent> {
    let mut value = None;
    let mut inline_string = None;
    let mut has_formula = false;
    loop {
        match xml.next_event()? {
            Event::Start(element) => match element.local_name().as_ref() {
                "v" => xml.read_text(value.insert(String::new()))?,
                "is" => xml.read_rich_text(inline_string.insert(String::new()))?,
                other => {
                    has_formula |= other == "f";
                    xml.read_text(&mut String::new())?;
                }
            },
            Event::End(_) => return Ok(CellContent { text: inline_string.or(value), has_formula }),
            _ => {}
        }
    }
}
