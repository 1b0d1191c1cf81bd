//! Writes an xlsx sheet. Every cell is text, so no value becomes a formula or loses a leading zero.

use std::{
    io::{self, Seek},
    path::{Path, PathBuf},
};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::SchemaRef,
};
use rust_xlsxwriter::{Format, Workbook, XlsxError};

use crate::{
    error::{Context, Error, Result},
    formats::{
        csv::PADDING,
        header_search::{HeaderMatcher, describe_record_equal_to_header},
        typed_writer::ArrayEncoder,
    },
    storage::target::Target,
};

const DEFAULT_SHEET_NAME: &str = "Records";

/// The column width, in characters.
const COLUMN_WIDTH: u16 = 18;

/// Excel's limit on the length of a cell.
const MAX_CELL_CHARACTERS: usize = 32_767;

/// Encodes batches as one sheet, whose rows are spooled to a temporary file until the end.
pub struct Encoder {
    workbook: Workbook,
    temp_directory: PathBuf,
    next_row_index: u32,
}

fn convert_xlsx_error(error: XlsxError) -> Error {
    match error {
        XlsxError::RowColumnLimitError => Error::IncompatibleData(
            "the output exceeds Excel's limit of 1,048,576 rows and 16,384 columns per sheet; write CSV or Parquet".to_owned(),
        ),
        XlsxError::MaxStringLengthExceeded => {
            Error::IncompatibleData("a value exceeds Excel's limit of 32,767 characters per cell; write CSV or Parquet".to_owned())
        }
        other => Error::io(io::Error::other(other)),
    }
}

fn create_text_format() -> Format {
    Format::new().set_num_format("@")
}

impl Encoder {
    /// Creates an empty workbook. Fails if `sheet_name` or `temp_directory` is invalid.
    pub fn new(
        sheet_name: Option<&str>,
        temp_directory: &Path,
    ) -> std::result::Result<Self, XlsxError> {
        let mut workbook = Workbook::new();
        workbook.set_tempdir(temp_directory)?;
        workbook
            .add_worksheet_with_constant_memory()?
            .set_name(sheet_name.unwrap_or(DEFAULT_SHEET_NAME))?
            .set_freeze_panes(1, 0)?;
        Ok(Self { workbook, temp_directory: temp_directory.to_owned(), next_row_index: 1 })
    }
}

impl ArrayEncoder for Encoder {
    const ONLY_TEXT: bool = true;

    fn check_batch(batch: &RecordBatch) -> Result<()> {
        // The byte length is an upper bound, so most values need no character count.
        let is_too_long = |text: &str| {
            text.len() > MAX_CELL_CHARACTERS && text.chars().count() > MAX_CELL_CHARACTERS
        };
        let mut values =
            batch.columns().iter().flat_map(|array| array.as_string::<i32>()).flatten();
        if values.any(is_too_long) {
            return Err(convert_xlsx_error(XlsxError::MaxStringLengthExceeded));
        }
        Ok(())
    }

    fn start(&mut self, schema: &SchemaRef) -> Result<()> {
        let sheet = self.workbook.worksheet_from_index(0).map_err(convert_xlsx_error)?;
        for (field, column) in schema.fields().iter().zip(0..) {
            // With a column format, a value that a user enters in an empty cell is also text.
            sheet
                .set_column_format(column, &create_text_format())
                .and_then(|sheet| sheet.set_column_width(column, COLUMN_WIDTH))
                .map_err(convert_xlsx_error)?;
            sheet
                .write_string_with_format(0, column, field.name(), &create_text_format().set_bold())
                .map_err(convert_xlsx_error)?;
        }
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch, _: &mut Target) -> Result<()> {
        let sheet = self.workbook.worksheet_from_index(0).map_err(convert_xlsx_error)?;
        let text_format = create_text_format();
        // The reader does not trim a cell with this format, and does not read an empty one as null.
        let exact_format = text_format.clone().set_quote_prefix();
        let names: Vec<_> =
            batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
        let header = HeaderMatcher::new(&names);
        let columns: Vec<_> =
            batch.columns().iter().map(|array| array.as_string::<i32>()).collect();

        for row in 0..batch.num_rows() {
            let get_text =
                |column: usize| columns[column].is_valid(row).then(|| columns[column].value(row));
            if header.match_row(|column| get_text(column).unwrap_or_default()).is_some() {
                return Err(Error::IncompatibleData(describe_record_equal_to_header()));
            }
            for column in 0..columns.len() {
                let (text, format) = match get_text(column) {
                    Some(text) if text.is_empty() || text.trim_matches(PADDING) != text => {
                        (text, &exact_format)
                    }
                    Some(text) => (text, &text_format),
                    // Write at least one cell, so that a row with only nulls is stored.
                    None if column == 0 => ("", &text_format),
                    None => continue,
                };
                sheet
                    .write_string_with_format(self.next_row_index, column as u16, text, format)
                    .map_err(convert_xlsx_error)?;
            }
            self.next_row_index += 1;
        }
        Ok(())
    }

    fn finish(&mut self, target: &mut Target) -> Result<()> {
        // The zip writer requires a seekable file, which `target` is not.
        let mut file = tempfile::tempfile_in(&self.temp_directory)
            .context(Error::io, self.temp_directory.display())?;
        self.workbook.save_to_writer(&mut file).map_err(convert_xlsx_error)?;
        file.rewind().map_err(Error::io)?;
        io::copy(&mut file, target).map_err(Error::io)?;
        Ok(())
    }
}
