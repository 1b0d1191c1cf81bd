//! One live status line per pipeline stage, on a terminal.

use std::{collections::HashMap, io::IsTerminal, time::Duration};

use indicatif::{MultiProgress, ProgressBar};
use rowgate_orchestration::{RunEvent, StageResult};

use crate::{
    progress::parse_style,
    summary::format_stage,
    terminal::{DIM, escape_text},
};

/// With more stages than this, only the running ones have a line.
const MAX_STAGE_LINES: usize = 20;

pub struct StageProgress {
    display: MultiProgress,
    /// The line of each stage, by id. Empty if standard error is not a terminal.
    lines: HashMap<String, ProgressBar>,
    shows_all_stages: bool,
}

impl StageProgress {
    pub fn new(stage_ids: &[&str]) -> Self {
        let mut progress = Self {
            display: MultiProgress::new(),
            lines: HashMap::new(),
            shows_all_stages: stage_ids.len() <= MAX_STAGE_LINES,
        };
        if std::io::stderr().is_terminal() {
            for stage_id in stage_ids {
                progress.add_waiting_stage(stage_id);
            }
        }
        progress
    }

    pub fn handle_event(&self, event: RunEvent<'_>) {
        match event {
            RunEvent::Log { stage, level, message } => self.display.suspend(|| {
                anstream::eprintln!(
                    "{DIM}{level} {}{DIM:#} {}",
                    escape_text(stage),
                    escape_text(message)
                );
            }),
            RunEvent::Started { stage } => self.mark_started(stage),
            RunEvent::Ended { stage, result } => self.mark_ended(stage, result),
        }
    }

    /// Removes every line from the terminal.
    pub fn clear(&self) {
        _ = self.display.clear();
    }

    fn add_waiting_stage(&mut self, stage_id: &str) {
        let mut line = ProgressBar::hidden()
            .with_style(parse_style("{msg:.dim}"))
            .with_message(format!("waiting {}", escape_text(stage_id)));
        if self.shows_all_stages {
            line = self.display.add(line);
        }
        line.tick();
        self.lines.insert(stage_id.to_owned(), line);
    }

    fn mark_started(&self, stage_id: &str) {
        let Some(line) = self.lines.get(stage_id) else { return };
        if !self.shows_all_stages {
            self.display.add(line.clone());
        }
        line.set_style(parse_style("{spinner:7.cyan} {msg:.bold} {elapsed:.dim}"));
        line.set_message(escape_text(stage_id));
        line.reset_elapsed();
        line.enable_steady_tick(Duration::from_millis(100));
    }

    fn mark_ended(&self, stage_id: &str, result: &StageResult) {
        let Some(line) = self.lines.get(stage_id) else { return };
        line.disable_steady_tick();
        line.set_style(parse_style("{wide_msg}"));
        line.set_message(anstream::adapter::strip_str(&format_stage(stage_id, result)).to_string());
        if !self.shows_all_stages {
            self.display.remove(line);
        }
    }
}
