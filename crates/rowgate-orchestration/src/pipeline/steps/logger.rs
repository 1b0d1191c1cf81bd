//! `logger`: emits a log line as an event of the run.

use rowgate::Error;

use super::{Config, Step, StepOutcome};
use crate::pipeline::{RunEvent, context::StageContext, template::Template};

const LEVELS: [&str; 4] = ["debug", "info", "warning", "error"];

struct LoggerStep {
    message: Template,
    level: &'static str,
    /// Appended to the message as JSON.
    data: Option<Template>,
    /// The stage's output. The default is `data`, or else `message`.
    passthrough: Option<Template>,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    let node = config.node;
    node.validate_keys(&["message", "level", "data", "passthrough", "tags"])?;
    let message = config.parse_template(&["message"])?;
    let level = match node.get_non_null("level") {
        Some(level) => level.parse_choice("level", &LEVELS.map(|name| (name, name)))?,
        None => "info",
    };
    let data = config.parse_optional_template(node.get_non_null("data"))?;
    let passthrough = config.parse_optional_template(node.get_non_null("passthrough"))?;
    Ok(Box::new(LoggerStep { message, level, data, passthrough }))
}

impl Step for LoggerStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let message = context.render_value(&self.message)?;
        let data = self.data.as_ref().map(|template| context.render_value(template)).transpose()?;

        let line = match &data {
            Some(data) => format!("{} {}", message.to_text(), data.to_json()),
            None => message.to_text(),
        };
        let stage = &context.stage().id;
        (context.run.on_event)(RunEvent::Log { stage, level: self.level, message: &line });

        let output = match &self.passthrough {
            Some(template) => context.render_template(template)?,
            None => data.unwrap_or(message),
        };
        Ok(StepOutcome::from_output(output))
    }
}
