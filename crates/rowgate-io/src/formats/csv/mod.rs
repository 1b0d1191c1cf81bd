//! CSV and TSV, including the irregular files that spreadsheets and legacy systems export.

mod decode;
mod encode;
mod fast_path;
mod header;
mod read;
mod scan;
mod write;

pub use read::Reader;
pub use scan::PADDING;
pub use write::Writer;
