//! A temporary file of byte blocks, for state that exceeds the memory budget.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use crate::Error;

/// An unnamed, append-only temporary file. The operating system removes it when it is closed.
pub struct SpillFile {
    file: File,
    directory: PathBuf,
}

/// The byte range of one block in a [`SpillFile`].
#[derive(Clone, Copy)]
pub struct SpillBlock {
    offset: u64,
    pub length: usize,
}

/// Wraps an I/O error on a temporary file in `directory`.
pub fn build_spill_error(directory: &Path, source: io::Error) -> Error {
    Error::TempFile { directory: directory.to_owned(), source }
}

impl SpillFile {
    pub fn new(directory: &Path) -> Result<Self, Error> {
        let file = tempfile::tempfile_in(directory)
            .map_err(|error| build_spill_error(directory, error))?;
        Ok(Self { file, directory: directory.to_owned() })
    }

    pub fn write_block(&mut self, bytes: &[u8]) -> Result<SpillBlock, Error> {
        let to_error = |error| build_spill_error(&self.directory, error);
        let offset = self.file.seek(SeekFrom::End(0)).map_err(to_error)?;
        self.file.write_all(bytes).map_err(to_error)?;
        Ok(SpillBlock { offset, length: bytes.len() })
    }

    pub fn read_block(&mut self, block: SpillBlock) -> Result<Vec<u8>, Error> {
        let to_error = |error| build_spill_error(&self.directory, error);
        let mut bytes = vec![0; block.length];
        self.file.seek(SeekFrom::Start(block.offset)).map_err(to_error)?;
        self.file.read_exact(&mut bytes).map_err(to_error)?;
        Ok(bytes)
    }
}
