//! Renders a DAG for `--graph`.

use super::graph::{Graph, TriggerRule};

/// Renders `graph` as a Mermaid flowchart.
pub fn render_flowchart(graph: &Graph) -> String {
    let mut text = "flowchart LR\n".to_owned();
    for (index, stage) in graph.stages.iter().enumerate() {
        let label = escape_label(stage.label.as_ref().unwrap_or(&stage.id));
        text += &format!("  n{index}[\"{label}<br>{}\"]\n", stage.component);
    }

    for (index, stage) in graph.stages.iter().enumerate() {
        for edge in &stage.incoming {
            let arrow = match (&edge.condition, stage.trigger_rule) {
                (Some(condition), _) => &format!("-->|\"{}\"|", escape_label(&condition.text)),
                (None, TriggerRule::Failure) => "-.->|failure|",
                (None, TriggerRule::Always) => "-.->|always|",
                (None, TriggerRule::AllPassed | TriggerRule::Edges) => "-->",
            };
            text += &format!("  n{} {arrow} n{index}\n", edge.source_index);
        }
    }
    text
}

/// Replaces each character that could be markup with a numeric entity.
fn escape_label(label: &str) -> String {
    let mut escaped = String::new();
    for character in label.chars() {
        if character.is_alphanumeric() || " -_.,:=()".contains(character) {
            escaped.push(character);
        } else {
            escaped += &format!("#{};", u32::from(character));
        }
    }
    escaped
}
