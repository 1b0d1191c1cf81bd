//! An external merge sort of rows, for a partition that does not fit in memory.

use std::{
    cmp::Ordering,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::Path,
};

use super::row::{EncodedRow, compare_sections};

const BUFFER_BYTES: usize = 64 << 10;

/// Orders rows by key, and the rows of one key in pairing order. Only matching rows are equal.
pub fn compare_rows(first: EncodedRow<'_>, second: EncodedRow<'_>) -> Ordering {
    let by_key = first.key().cmp(second.key());
    if by_key.is_ne() || first.value_section() == second.value_section() {
        return by_key;
    }
    compare_sections(first.value_section(), second.value_section())
        .then_with(|| first.value_section().cmp(second.value_section()))
}

/// Like [`compare_rows`], but also orders matching rows by their original text.
fn compare_totally(first: EncodedRow<'_>, second: EncodedRow<'_>) -> Ordering {
    compare_rows(first, second).then_with(|| first.0.cmp(second.0))
}

/// Appends length-prefixed rows to a temporary file.
pub struct RunWriter(BufWriter<File>);

impl RunWriter {
    pub fn create(directory: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(directory)?)))
    }

    pub fn write_row(&mut self, row: EncodedRow<'_>) -> io::Result<()> {
        self.0.write_all(&(row.0.len() as u32).to_le_bytes())?;
        self.0.write_all(row.0)
    }

    pub fn into_reader(self) -> io::Result<RunReader> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        let file = BufReader::with_capacity(BUFFER_BYTES, file);
        let mut reader = RunReader { file, current_row: Vec::new() };
        reader.advance_row()?;
        Ok(reader)
    }
}

/// A cursor over the rows of a run.
pub struct RunReader {
    file: BufReader<File>,
    /// Empty at the end of the run.
    current_row: Vec<u8>,
}

impl RunReader {
    pub fn peek_row(&self) -> Option<EncodedRow<'_>> {
        (!self.current_row.is_empty()).then(|| EncodedRow(&self.current_row))
    }

    pub fn advance_row(&mut self) -> io::Result<()> {
        self.current_row.clear();
        if self.file.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut length = [0; 4];
        self.file.read_exact(&mut length)?;
        self.current_row.resize(u32::from_le_bytes(length) as usize, 0);
        self.file.read_exact(&mut self.current_row)
    }
}

/// Orders the current rows of two runs, with an exhausted run last. `None` once both are exhausted.
pub fn compare_heads(
    runs: &[RunReader; 2],
    compare: impl Fn(EncodedRow<'_>, EncodedRow<'_>) -> Ordering,
) -> Option<Ordering> {
    match (runs[0].peek_row(), runs[1].peek_row()) {
        (Some(first), Some(second)) => Some(compare(first, second)),
        (Some(_), None) => Some(Ordering::Less),
        (None, Some(_)) => Some(Ordering::Greater),
        (None, None) => None,
    }
}

pub struct RowSorter<'a> {
    directory: &'a Path,
    max_buffer_bytes: usize,
    unsorted_rows: Vec<u8>,
    /// Each run and its merge level. Two runs of one level are merged immediately, so that the
    /// number of open files is logarithmic.
    runs: Vec<(u32, RunReader)>,
}

impl<'a> RowSorter<'a> {
    pub fn new(directory: &'a Path, max_buffer_bytes: usize) -> Self {
        Self { directory, max_buffer_bytes, unsorted_rows: Vec::new(), runs: Vec::new() }
    }

    pub fn add_row(&mut self, row: EncodedRow<'_>) -> io::Result<()> {
        self.unsorted_rows.extend_from_slice(row.0);
        if self.unsorted_rows.len() < self.max_buffer_bytes {
            return Ok(());
        }
        let mut run = self.write_run()?;
        let mut level = 0;
        while let Some((_, earlier)) = self.runs.pop_if(|(other_level, _)| *other_level == level) {
            run = self.merge_runs([earlier, run])?;
            level += 1;
        }
        self.runs.push((level, run));
        Ok(())
    }

    /// Returns all rows, in the order of [`compare_rows`].
    pub fn into_sorted_run(mut self) -> io::Result<RunReader> {
        let mut run = self.write_run()?;
        while let Some((_, earlier)) = self.runs.pop() {
            run = self.merge_runs([earlier, run])?;
        }
        Ok(run)
    }

    fn write_run(&mut self) -> io::Result<RunReader> {
        let mut rows: Vec<EncodedRow<'_>> = EncodedRow::iter_block(&self.unsorted_rows).collect();
        rows.sort_unstable_by(|first, second| compare_totally(*first, *second));
        let mut writer = RunWriter::create(self.directory)?;
        for row in rows {
            writer.write_row(row)?;
        }
        self.unsorted_rows.clear();
        writer.into_reader()
    }

    fn merge_runs(&self, mut runs: [RunReader; 2]) -> io::Result<RunReader> {
        let mut writer = RunWriter::create(self.directory)?;
        while let Some(ordering) = compare_heads(&runs, compare_totally) {
            let run = &mut runs[usize::from(ordering.is_gt())];
            if let Some(row) = run.peek_row() {
                writer.write_row(row)?;
            }
            run.advance_row()?;
        }
        writer.into_reader()
    }
}
