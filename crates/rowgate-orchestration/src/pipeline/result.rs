//! The result of a run.

use indexmap::IndexMap;
use rowgate::{error::Committed, recordable::Recordable};
use rowgate_core::{formatting::format_count, result::Status};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

/// The result of a run. `--json` prints exactly this.
#[derive(Debug, Serialize)]
pub struct RunResult {
    /// `error` if a stage could not run, and `passed` only if no stage failed.
    pub status: Status,
    /// The status without the failures of terminal actions, which have their own exit status.
    #[serde(skip)]
    pub data_status: Status,
    /// The run's output. It is null unless `data_status` is `passed`.
    pub output: Box<RawValue>,
    /// The result of each stage by id, in topological order.
    pub stages: IndexMap<String, StageResult>,
    /// Whether an action failed on which no stage depends.
    #[serde(skip)]
    pub has_failed_action: bool,
}

/// The result of one stage.
#[derive(Debug, Clone, Serialize)]
pub struct StageResult {
    /// `passed`, `failed` or `skipped`.
    pub status: Status,
    /// The name of the stage's component.
    pub component: &'static str,
    /// The ids of the stages that it depends on.
    pub after: Vec<String>,
    /// The duration in seconds, including retries.
    pub seconds: f64,
    /// The number of attempts.
    pub tries: usize,
    /// A summary of counts and causes, with no values from records.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Details of the failures, which may contain values from records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The locations that the stage wrote. A later failure does not roll them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub committed: Vec<String>,
}

/// The static description of a stage.
#[derive(Debug, Serialize)]
pub struct StageOutline {
    /// The stage's id.
    pub id: String,
    /// The stage's `label` or `name`.
    pub label: Option<String>,
    /// The name of the stage's component.
    pub component: &'static str,
    /// The ids of the stages that it depends on.
    pub after: Vec<String>,
}

impl RunResult {
    /// Returns the outputs that each stage has committed, or `None` if there are none.
    pub(super) fn list_committed(&self) -> Option<Committed> {
        let mut stages = IndexMap::new();
        for (id, stage) in &self.stages {
            if !stage.committed.is_empty() {
                stages.insert(id.clone(), stage.committed.clone());
            }
        }
        (!stages.is_empty()).then_some(Committed::Stages(stages))
    }

    fn count_stages(&self, status: Status) -> u64 {
        self.stages.values().filter(|stage| stage.status == status).count() as u64
    }
}

impl Recordable for RunResult {
    fn status(&self) -> Status {
        self.status
    }

    fn summary(&self) -> String {
        let first_failure = self.stages.iter().find(|(_, stage)| stage.status == Status::Failed);
        if let Some((id, stage)) = first_failure {
            return match self.list_committed() {
                Some(committed) => format!("{id}: {}; committed: {committed}", stage.message),
                None => format!("{id}: {}", stage.message),
            };
        }

        let passed_stages = format_count(self.count_stages(Status::Passed), "stage");
        match self.count_stages(Status::Skipped) {
            0 => format!("{passed_stages} passed"),
            skipped_count => format!("{passed_stages} passed, {skipped_count} skipped"),
        }
    }

    fn counts(&self) -> Value {
        // Omit `errors`, because the history must not contain values from records.
        let stages: IndexMap<_, _> = self
            .stages
            .iter()
            .map(|(id, stage)| (id, StageResult { errors: Vec::new(), ..stage.clone() }))
            .collect();
        json!({"stages": stages})
    }
}
