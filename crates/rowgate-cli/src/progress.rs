//! A progress bar on standard error, shown once a job has run for [`INITIAL_DELAY`].

use std::{
    io::IsTerminal,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use rowgate::{Progress, frontend::formatting::format_count};

use crate::terminal::Printer;

const INITIAL_DELAY: Duration = Duration::from_millis(400);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `job`, and draws `progress` meanwhile if standard error is a terminal.
pub fn run_with_progress<T>(progress: &Progress, printer: Printer, job: impl FnOnce() -> T) -> T {
    let prints_records_to_terminal = printer.use_stderr && std::io::stdout().is_terminal();
    if !std::io::stderr().is_terminal() || prints_records_to_terminal {
        return job();
    }
    std::thread::scope(|scope| {
        // Dropping the sender when `job` returns stops the drawing thread.
        let (_sender, receiver) = mpsc::channel();
        scope.spawn(move || draw_until_disconnected(progress, &receiver));
        job()
    })
}

fn draw_until_disconnected(progress: &Progress, receiver: &Receiver<()>) {
    let started_at = Instant::now();
    let is_running_after =
        |timeout| receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
    if !is_running_after(INITIAL_DELAY) {
        return;
    }
    let bar = create_bar(progress.total_bytes());
    loop {
        // The rate that indicatif computes would exclude the initial delay.
        let bytes_per_second = progress.bytes_read() as f64 / started_at.elapsed().as_secs_f64();
        let records = format_count(progress.record_count(), "record");
        bar.set_position(progress.bytes_read());
        bar.set_message(format!("{records}  {}/s", DecimalBytes(bytes_per_second as u64)));
        bar.tick();
        if !is_running_after(REDRAW_INTERVAL) {
            break;
        }
    }
    bar.finish_and_clear();
}

fn create_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(length) => (ProgressBar::new(length), "{bar:30.cyan/dim} {percent:>3}%  {msg}"),
        None => (ProgressBar::no_length(), "{spinner:.cyan} {msg}"),
    };
    bar.with_style(parse_style(template).progress_chars("━╸─"))
}

/// Parses a constant indicatif template.
pub fn parse_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
