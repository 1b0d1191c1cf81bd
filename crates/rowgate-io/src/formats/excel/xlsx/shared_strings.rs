//! The shared string table of a workbook, which spills to disk when it is large.

use std::{
    io::{BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
};

use quick_xml::events::Event;
use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::xml::XmlPart;
use crate::error::{Context, Error, Result};

/// The size above which the text, or the offset table, spills to a temporary file.
const MAX_MEMORY_BYTES: usize = 32 << 20;

pub struct SharedStrings {
    text: SpooledTempFile,
    /// Little-endian `u64` offsets into `text`: zero, and then the end of each string.
    offsets: SpooledTempFile,
    string_count: u64,
}

impl SharedStrings {
    /// Reads the table from `part`. With `None`, the table is empty.
    pub fn read(part: Option<impl Read>, temp_directory: &Path) -> Result<Self> {
        let mut text = BufWriter::new(spooled_tempfile_in(MAX_MEMORY_BYTES, temp_directory));
        let mut offsets = BufWriter::new(spooled_tempfile_in(MAX_MEMORY_BYTES, temp_directory));
        let mut string_count = 0;
        let mut end_offset = 0u64;
        offsets
            .write_all(&end_offset.to_le_bytes())
            .context(Error::io, temp_directory.display())?;
        if let Some(mut xml) = part.map(XmlPart::new) {
            let mut string = String::new();
            loop {
                xml.reset_limit();
                match xml.next_event()? {
                    Event::Start(element) if element.local_name().as_ref() == "si" => {}
                    Event::Eof => break,
                    _ => continue,
                }
                string.clear();
                xml.read_rich_text(&mut string)?;
                end_offset += string.len() as u64;
                string_count += 1;
                text.write_all(string.as_bytes()).context(Error::io, temp_directory.display())?;
                offsets
                    .write_all(&end_offset.to_le_bytes())
                    .context(Error::io, temp_directory.display())?;
            }
        }

        if end_offset > MAX_MEMORY_BYTES as u64 {
            tracing::info!(
                byte_count = end_offset,
                "spilled the workbook's shared strings to disk"
            );
        }
        Ok(Self {
            text: text.into_inner().context(Error::io, temp_directory.display())?,
            offsets: offsets.into_inner().context(Error::io, temp_directory.display())?,
            string_count,
        })
    }

    /// Returns the string that a cell refers to. `index_text` is the cell's stored value.
    pub fn get_string(&mut self, index_text: &str) -> Result<String> {
        match index_text.parse() {
            Ok(index) if index < self.string_count => self.read_string(index).map_err(Error::io),
            _ => Err(Error::malformed(format!(
                "a cell has an invalid index into the {} shared strings; the workbook is corrupt",
                self.string_count
            ))),
        }
    }

    fn read_string(&mut self, index: u64) -> std::io::Result<String> {
        let mut bounds = [[0; 8]; 2];
        self.offsets.seek(SeekFrom::Start(index * 8))?;
        self.offsets.read_exact(bounds.as_flattened_mut())?;
        let [start, end] = bounds.map(u64::from_le_bytes);

        let mut bytes = vec![0; (end - start) as usize];
        self.text.seek(SeekFrom::Start(start))?;
        self.text.read_exact(&mut bytes)?;
        String::from_utf8(bytes).map_err(std::io::Error::other)
    }
}
