//! The cell styles of a workbook.

use std::{collections::HashMap, io::Read, rc::Rc};

use quick_xml::events::{BytesStart, Event};

use super::xml::{XmlPart, get_attribute, get_flag};
use crate::{error::Result, formats::excel::number_format::NumberFormat};

#[derive(Default)]
pub struct Style {
    pub number_format: Rc<NumberFormat>,
    /// True for the text format with a quote prefix, which Rowgate writes for padded or empty text.
    pub is_exact_text: bool,
}

fn get_format_id(element: &BytesStart<'_>) -> Result<u32> {
    Ok(get_attribute(element, "numFmtId")?.and_then(|id| id.parse().ok()).unwrap_or(0))
}

/// Returns the cell styles, indexed by the `s` attribute of a cell.
pub fn read_styles(part: impl Read) -> Result<Vec<Style>> {
    let mut xml = XmlPart::new(part);
    let mut formats: HashMap<u32, Rc<NumberFormat>> = HashMap::new();
    let mut styles = Vec::new();
    let mut is_in_cell_styles = false;
    loop {
        match xml.next_event()? {
            Event::Start(element) => match element.local_name().as_ref() {
                "numFmt" => {
                    let code = get_attribute(&element, "formatCode")?.unwrap_or_default();
                    formats.insert(get_format_id(&element)?, NumberFormat::from_code(&code).into());
                }
                "cellXfs" => is_in_cell_styles = true,
                "xf" if is_in_cell_styles => {
                    let id = get_format_id(&element)?;
                    let number_format =
                        formats.entry(id).or_insert_with(|| NumberFormat::from_id(id).into());
                    styles.push(Style {
                        is_exact_text: **number_format == NumberFormat::Text
                            && get_flag(&element, "quotePrefix")?,
                        number_format: number_format.clone(),
                    });
                }
                _ => {}
            },
            Event::End(element) if element.local_name().as_ref() == "cellXfs" => return Ok(styles),
            Event::Eof => return Ok(styles),
            _ => {}
        }
    }
}
