//! `json_transform`: evaluates a JMESPath expression on a JSON value.

use rowgate::Error;
use rowgate_core::SourceSpan;

use super::{Config, Step, StepOutcome};
use crate::pipeline::{context::StageContext, jmespath::Query, template::Template};

struct JsonTransformStep {
    data: Template,
    query: Query,
    /// The span of the expression, for errors at run time.
    span: SourceSpan,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["data", "expression", "jmespath_expression"])?;
    let data = config.parse_template(&["data"])?;
    let expression = config.require_any(&["expression", "jmespath_expression"])?;
    let query = Query::parse(expression.text()?).map_err(|reason| {
        expression.error(format!("`expression` is not valid JMESPath: {reason}"))
    })?;
    Ok(Box::new(JsonTransformStep { data, query, span: expression.span.clone() }))
}

impl Step for JsonTransformStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let data = context.render_value(&self.data)?;
        let output = self
            .query
            .evaluate(&data, context.resources.thread_count())
            .map_err(|message| self.span.error(message))?;
        Ok(StepOutcome::from_output(output))
    }
}
