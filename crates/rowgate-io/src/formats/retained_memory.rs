//! Measures the memory that a set of Arrow batches keeps allocated.

use std::collections::HashSet;

use arrow::array::{ArrayData, RecordBatch};

/// Counts each buffer once. Arrow's own estimate counts it again for each array that shares it.
#[derive(Default)]
pub struct RetainedMemory {
    buffer_addresses: HashSet<usize>,
    byte_count: usize,
}

impl RetainedMemory {
    /// Adds the buffers of `batch`, and returns the total size in bytes.
    pub fn add_batch(&mut self, batch: &RecordBatch) -> usize {
        for array in batch.columns() {
            self.add_array_data(&array.to_data());
        }
        self.byte_count
    }

    fn add_array_data(&mut self, data: &ArrayData) {
        let null_buffer = data.nulls().map(|nulls| nulls.buffer());
        for buffer in data.buffers().iter().chain(null_buffer) {
            if self.buffer_addresses.insert(buffer.data_ptr().addr().get()) {
                self.byte_count += buffer.capacity();
            }
        }
        for child in data.child_data() {
            self.add_array_data(child);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    #[test]
    fn shared_buffer_is_counted_once() {
        let array = Int64Array::from_iter_values(0..1_000);
        let build_batch = |offset| {
            let slice: ArrayRef = Arc::new(array.slice(offset, 10));
            RecordBatch::try_from_iter([("a", slice.clone()), ("b", slice)]).unwrap()
        };

        let mut memory = RetainedMemory::default();
        assert_eq!(memory.add_batch(&build_batch(0)), 8_000);
        assert_eq!(memory.add_batch(&build_batch(10)), 8_000);
    }
}
