//! Collects sample records and failure histograms for the report of a check.

use std::{collections::HashMap, sync::Mutex};

use rowgate_core::{Checked, Failure, REDACTED, formatting::truncate_text, lock_mutex};

use super::{Histogram, SampleCell, SampleTable};
use crate::{
    Error,
    check::{OrderedStep, Watcher},
};

/// The maximum number of samples for each rule.
const MAX_SAMPLES: usize = 5;

/// The number of leading fields that every sample shows, to identify its record.
const CONTEXT_FIELD_COUNT: usize = 6;

const MAX_CELL_CHARS: usize = 80;
const MAX_HISTOGRAM_BINS: u64 = 96;

/// A [`Watcher`] that collects the samples and histograms for
/// [`Report::from_check`](super::Report::from_check).
#[derive(Default)]
pub struct FailureSampler(Mutex<SamplerState>);

#[derive(Default)]
struct SamplerState {
    record_count: u64,
    bin_size_log2: u32,
    /// The failure count of each bin, by rule index. The key `None` counts the invalid records.
    histograms: HashMap<Option<u32>, Vec<u64>>,
    /// The samples by rule index.
    samples: HashMap<u32, SampleTable>,
}

/// A row of a batch that counts in one histogram.
struct FailedRow {
    /// The key of the histogram in [`SamplerState::histograms`].
    rule_index: Option<u32>,
    row_index: u32,
}

struct Sample {
    rule_index: u32,
    header: Vec<String>,
    cells: Vec<SampleCell>,
}

impl Sample {
    fn push_cell(&mut self, name: &str, text: Option<String>, is_highlighted: bool) {
        self.header.push(name.to_owned());
        self.cells.push(SampleCell { text, is_highlighted });
    }
}

impl Watcher for FailureSampler {
    fn observe_batch<'s>(&'s self, checked: &Checked<'_>) -> Result<OrderedStep<'s>, Error> {
        let mut sample_counts = vec![0; checked.plan.rules.len()];
        if !checked.failures.is_empty() {
            for (rule_index, table) in &lock_mutex(&self.0).samples {
                sample_counts[*rule_index as usize] = table.rows.len();
            }
        }

        let mut failed_rows: Vec<FailedRow> = (!&checked.valid)
            .set_indices_u32()
            .map(|row_index| FailedRow { rule_index: None, row_index })
            .collect();
        let mut samples = Vec::new();
        let mut find_line = checked.data.batch.build_line_finder();
        // A record that fails one rule several times counts once.
        let failure_groups = checked.failures.chunk_by(|first, second| {
            first.row == second.row && first.rule_index == second.rule_index
        });
        for failure in failure_groups.map(|group| &group[0]) {
            failed_rows
                .push(FailedRow { rule_index: Some(failure.rule_index), row_index: failure.row });
            let sample_count = &mut sample_counts[failure.rule_index as usize];
            if *sample_count < MAX_SAMPLES {
                *sample_count += 1;
                samples.push(build_sample(checked, failure, find_line(failure.row as usize)));
            }
        }

        let batch_length = checked.valid.len() as u64;
        Ok(Box::new(move || {
            lock_mutex(&self.0).add_batch(batch_length, failed_rows, samples);
            Ok(())
        }))
    }
}

/// Returns the position, the relevant fields and the reason of `failure`, whose record starts on
/// `record_line`.
fn build_sample(checked: &Checked<'_>, failure: &Failure, record_line: Option<u64>) -> Sample {
    let fields = &checked.plan.fields;
    let batch = &checked.data.batch;
    let row_index = failure.row as usize;
    let mut sample =
        Sample { rule_index: failure.rule_index, header: Vec::new(), cells: Vec::new() };

    let file_name = batch.source.rsplit('/').next().unwrap_or_default();
    let position = match failure.line().or(record_line) {
        Some(line) => format!("{file_name}:{line}"),
        None => format!("{file_name}, record {}", checked.record_offset + row_index as u64 + 1),
    };
    sample.push_cell("where", Some(position), false);

    let checks = &checked.rule(failure).checks;
    let input_ids: Vec<_> = checks.iter().flat_map(|check| check.inputs.iter().copied()).collect();
    let reads_top_level_only =
        !input_ids.is_empty() && input_ids.iter().all(|id| fields[*id].parent.is_none());
    // A record that could not be parsed has no fields to show.
    let shown_ids = if checks[0].code == "parse" { &[] } else { fields.top_level() };

    for (index, &field_id) in shown_ids.iter().enumerate() {
        if index >= CONTEXT_FIELD_COUNT && !input_ids.contains(&field_id) {
            continue;
        }
        let field = &fields[field_id];
        let column = &checked.data.columns[field_id];
        let cell =
            if field.compute.is_some() { column.cells[row_index] } else { column.raw[row_index] };

        let text = (!cell.is_absent()).then(|| {
            let text = if field.sensitive { REDACTED } else { cell.text(&batch.text) };
            truncate_text(text, MAX_CELL_CHARS)
        });
        let is_highlighted = reads_top_level_only && checked.field_ids(failure).contains(&field_id);
        sample.push_cell(&field.name, text, is_highlighted);
    }

    if !reads_top_level_only {
        let value = checked.format_value(failure);
        sample.push_cell(
            "at fault",
            value.map(|value| truncate_text(&value, 2 * MAX_CELL_CHARS)),
            true,
        );
    }
    let reason = truncate_text(&checked.format_reason(failure), 3 * MAX_CELL_CHARS);
    sample.push_cell("why", Some(reason), false);
    sample
}

impl SamplerState {
    fn add_batch(&mut self, batch_length: u64, failed_rows: Vec<FailedRow>, samples: Vec<Sample>) {
        let record_offset = self.record_count;
        self.record_count += batch_length;

        // Double the bin size until all records fit in the bins.
        while self.record_count > MAX_HISTOGRAM_BINS << self.bin_size_log2 {
            self.bin_size_log2 += 1;
            for bins in self.histograms.values_mut() {
                *bins = bins.chunks(2).map(|pair| pair.iter().sum()).collect();
            }
        }
        for FailedRow { rule_index, row_index } in failed_rows {
            let bins = self.histograms.entry(rule_index).or_default();
            bins.resize(MAX_HISTOGRAM_BINS as usize, 0);
            bins[((record_offset + u64::from(row_index)) >> self.bin_size_log2) as usize] += 1;
        }

        for Sample { rule_index, header, cells } in samples {
            let table =
                self.samples.entry(rule_index).or_insert(SampleTable { header, rows: Vec::new() });
            if table.rows.len() < MAX_SAMPLES {
                table.rows.push(cells);
            }
        }
    }
}

impl FailureSampler {
    /// Returns the histogram of the rule at `rule_index`, or of the invalid records for `None`.
    pub(super) fn build_histogram(&self, rule_index: Option<usize>) -> Option<Histogram> {
        let state = lock_mutex(&self.0);
        let bin_size = 1 << state.bin_size_log2;
        let mut failures = state.histograms.get(&rule_index.map(|index| index as u32))?.clone();
        failures.resize(state.record_count.div_ceil(bin_size) as usize, 0);
        Some(Histogram { record_count: state.record_count, bin_size, failures })
    }

    pub(super) fn get_samples(&self, rule_index: usize) -> Option<SampleTable> {
        lock_mutex(&self.0).samples.get(&(rule_index as u32)).cloned()
    }
}
