//! `variable_set`: sets variables for the stage's descendants.

use rowgate::Error;

use super::{Config, Step, StepOutcome};
use crate::pipeline::{context::StageContext, template::Template, value::Json};

struct VariableSetStep {
    /// The name and the value of each variable.
    assignments: Vec<(String, Template)>,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    let mut assignments = Vec::new();
    if let Some(name) = config.node.get("name") {
        config.node.validate_keys(&["name", "value", "scope"])?;
        assignments.push((name.text()?.to_owned(), config.parse_template(&["value"])?));
    } else {
        config.node.validate_keys(&["variables", "name"])?;
        for entry in config.node.require("variables")?.entries()? {
            let value = Template::compile(&entry.value, config.requirements)?;
            assignments.push((entry.key.clone(), value));
        }
    }
    Ok(Box::new(VariableSetStep { assignments }))
}

impl Step for VariableSetStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let mut variables = Vec::new();
        for (name, template) in &self.assignments {
            variables.push((name.clone(), context.render_template(template)?));
        }
        let output = Json::object(variables.clone());
        Ok(StepOutcome { variables, ..StepOutcome::from_output(output) })
    }

    fn sets_variable(&self, name: &str) -> bool {
        self.assignments.iter().any(|(assigned_name, _)| assigned_name == name)
    }
}
