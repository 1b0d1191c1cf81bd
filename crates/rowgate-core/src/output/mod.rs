//! Presents a checked batch to writers: its clean records, its rejects and its violations.

mod clean;
mod rejects;
mod rejects_copy;
mod violations;

pub use rejects::Rejects;
pub use rejects_copy::RejectsCopy;
pub use violations::Violations;
