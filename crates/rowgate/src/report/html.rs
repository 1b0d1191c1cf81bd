//! Renders a report as one self-contained HTML page, for the supplier of the data.

use std::ops::Range;

use maud::{DOCTYPE, Html, html};
use rowgate_core::formatting::{format_count, format_percentage, format_thousands};

use super::{
    Histogram, ItemStatus, PassRate, Report, ReportItem, SampleCell, SampleTable,
    escape_control_chars,
};

/// The minimum failure count for a histogram. An item with fewer shows all of them as samples.
const MIN_HISTOGRAM_FAILURES: u64 = 6;

/// The minimum failure count at which a cluster is reported.
const MIN_CLUSTER_FAILURES: u64 = 10;

impl Report {
    /// Renders the report as an HTML page that has no scripts and loads no resources.
    pub fn to_html(&self) -> String {
        let status = self.status.as_str();
        let histogram = self.histogram.as_ref().filter(|histogram| histogram.record_count > 1);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (status.to_uppercase()) ": " (escape_control_chars(&self.name)) }
                    style { (Html::from_already_escaped_const(include_str!("page.css"))) }
                }
                body { main {
                    header .verdict.(status) {
                        p .word { (status) }
                        h1 { (escape_control_chars(&self.name)) }
                        p .summary { (escape_control_chars(&self.summary)) }
                        (render_list(&self.problems))
                    }
                    @if !self.metrics.is_empty() {
                        dl .facts {
                            @for (label, value) in &self.metrics {
                                div { dt { (label) } dd { (value) } }
                            }
                        }
                    }
                    @if let Some(histogram) = histogram {
                        section {
                            h2 { "Where the invalid records are" }
                            div .card {
                                (render_histogram(histogram, true))
                                p .quiet { (describe_clustering(histogram)) }
                            }
                        }
                    }
                    @if !self.items.is_empty() { (self.render_items()) }
                    @if !self.notes.is_empty() {
                        section { h2 { "Notes" } (render_list(&self.notes)) }
                    }
                    footer .quiet {
                        @if !self.inputs.is_empty() {
                            "Read " (escape_control_chars(&self.inputs.join(", "))) ". "
                        }
                        "Made by Rowgate on " (self.created_at.strftime("%F at %R UTC")) "."
                    }
                } }
            }
        };
        page.into_string()
    }

    fn render_items(&self) -> Html {
        // If any rule has failures, the passed rules are collapsed to keep the notes in view.
        let collapses_passed = self.heading == "Rules"
            && self.items.iter().any(|item| item.status < ItemStatus::Skipped);
        let (collapsed, expanded): (Vec<_>, Vec<_>) = self
            .items
            .iter()
            .partition(|item| collapses_passed && item.status == ItemStatus::Passed);

        html! {
            section {
                h2 { (self.heading) }
                @for item in expanded { (render_item(item)) }
                @if !collapsed.is_empty() {
                    details {
                        summary { (format_count(collapsed.len() as u64, "rule")) " passed" }
                        @for item in collapsed { (render_item(item)) }
                    }
                }
            }
        }
    }
}

fn render_list(lines: &[String]) -> Html {
    html! {
        @if !lines.is_empty() {
            ul { @for line in lines { li { (escape_control_chars(line)) } } }
        }
    }
}

fn render_item(item: &ReportItem) -> Html {
    let histogram = item
        .histogram
        .as_ref()
        .filter(|histogram| histogram.failures.iter().sum::<u64>() >= MIN_HISTOGRAM_FAILURES);
    html! {
        article .card.(item.status.as_str()) {
            div .row {
                span .mark { (item.status.as_str()) }
                h3 { (escape_control_chars(&item.name)) }
                span .detail {
                    (escape_control_chars(&item.detail))
                    @if let Some(seconds) = item.seconds { (format!(" · {seconds:.2} s")) }
                }
                @if let Some(pass_rate) = item.pass_rate { (render_pass_rate(pass_rate)) }
            }
            (render_list(&item.lines))
            @if let Some(samples) = &item.samples { (render_table(samples)) }
            @if let Some(histogram) = histogram { (render_histogram(histogram, false)) }
        }
    }
}

fn render_pass_rate(PassRate { passed, evaluated, threshold }: PassRate) -> Html {
    // The cap of 99% keeps even one failure visible.
    let width_percent = if passed == evaluated {
        100.0
    } else {
        (100.0 * passed as f64 / evaluated as f64).min(99.0)
    };
    html! {
        div .meter {
            div .bar aria-hidden="true" {
                div .passing style=(format!("width:{width_percent:.2}%")) {}
                @if let Some(threshold) = threshold {
                    div .needed style=(format!("left:{:.2}%", 100.0 * threshold.as_f64())) {}
                }
            }
            span {
                (format_percentage(passed, evaluated)) " pass"
                @if let Some(threshold) = threshold { ", " (threshold) " needed" }
            }
        }
    }
}

fn render_table(SampleTable { header, rows }: &SampleTable) -> Html {
    html! {
        div .scroll tabindex="0" { table {
            thead { tr { @for name in header { th { (escape_control_chars(name)) } } } }
            tbody {
                @for row in rows {
                    tr { @for (name, cell) in header.iter().zip(row) { (render_cell(name, cell)) } }
                }
            }
        } }
    }
}

fn render_cell(column_name: &str, cell: &SampleCell) -> Html {
    let content = match cell.text.as_deref() {
        None => html! { i { "no value" } },
        Some("") => html! { i { "empty" } },
        Some(text) => html! { (escape_control_chars(text)) },
    };
    html! {
        td data-name=(escape_control_chars(column_name)) {
            @if cell.is_highlighted { mark { (content) } } @else { (content) }
        }
    }
}

/// Returns the 1-based numbers of the first and the last record in `bins`.
fn get_record_range(histogram: &Histogram, bins: Range<usize>) -> [u64; 2] {
    let first = bins.start as u64 * histogram.bin_size + 1;
    let last = histogram.record_count.min(bins.end as u64 * histogram.bin_size);
    [first, last]
}

fn format_record_range(histogram: &Histogram, bins: Range<usize>) -> String {
    let [first, last] = get_record_range(histogram, bins);
    format!("records {} to {}", format_thousands(first), format_thousands(last))
}

fn render_histogram(histogram: &Histogram, is_large: bool) -> Html {
    let get_failure_rate = |bin_index: usize| {
        let [first, last] = get_record_range(histogram, bin_index..bin_index + 1);
        histogram.failures[bin_index] as f64 / (last + 1 - first) as f64
    };
    let max_rate =
        (0..histogram.failures.len()).map(get_failure_rate).fold(f64::MIN_POSITIVE, f64::max);

    html! {
        div .chart.large[is_large] role="img" aria-label=(describe_clustering(histogram)) {
            @for (bin_index, failure_count) in histogram.failures.iter().enumerate() {
                @let records = format_record_range(histogram, bin_index..bin_index + 1);
                @let height_percent = (100.0 * get_failure_rate(bin_index) / max_rate).max(4.0);
                span title=(format!("{records}: {}", format_thousands(*failure_count))) {
                    @if *failure_count > 0 { b style=(format!("height:{height_percent:.1}%")) {} }
                }
            }
        }
        div .axis.quiet {
            span { "record 1" }
            span { (format_thousands(histogram.record_count)) }
        }
    }
}

/// Describes the shortest range of bins that has half of the failures, if it spans at most a sixth
/// of the input.
fn describe_clustering(histogram: &Histogram) -> String {
    let total_count: u64 = histogram.failures.iter().sum();
    if total_count >= MIN_CLUSTER_FAILURES {
        for length in 1..=histogram.failures.len() / 6 {
            for (start, bins) in histogram.failures.windows(length).enumerate() {
                let failure_count: u64 = bins.iter().sum();
                if 2 * failure_count >= total_count {
                    return format!(
                        "They cluster: {} of them lie in {}.",
                        format_percentage(failure_count, total_count),
                        format_record_range(histogram, start..start + length)
                    );
                }
            }
        }
    }
    "No single range of the input contains most of them.".to_owned()
}
