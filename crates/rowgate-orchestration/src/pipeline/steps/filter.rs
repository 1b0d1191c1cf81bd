//! `filter`: keeps the items of a list that match a condition.

use std::sync::Arc;

use rowgate::{Error, runtime::threads::map_chunks_in_parallel};
use rowgate_core::formatting::format_count;

use super::{Config, Step, StepOutcome};
use crate::pipeline::{
    context::StageContext,
    template::{Expression, ITEM_NAMES, Template},
    value::Json,
};

struct FilterStep {
    items: Template,
    condition: Expression,
    is_inverted: bool,
    mode: FilterMode,
}

#[derive(Clone, Copy)]
enum FilterMode {
    /// Tests each item of a list, and outputs the list of those that match.
    FilterArray,
    /// Tests the whole value, and outputs it or null.
    PassFail,
}

const FILTER_MODES: &[(&str, FilterMode)] =
    &[("filter_array", FilterMode::FilterArray), ("pass_fail", FilterMode::PassFail)];

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    let node = config.node;
    node.validate_keys(&["items", "data", "condition", "mode", "filter_mode", "invert"])?;
    let items = config.parse_template(&["items", "data"])?;
    let is_inverted = config.parse_flag("invert", false)?;
    let condition =
        Expression::parse_condition(node.require("condition")?, ITEM_NAMES, config.requirements)?;
    let mode = match node.get_non_null("mode").or(node.get_non_null("filter_mode")) {
        Some(mode) => mode.parse_choice("mode", FILTER_MODES)?,
        None => FilterMode::FilterArray,
    };
    Ok(Box::new(FilterStep { items, condition, is_inverted, mode }))
}

impl Step for FilterStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let items = self.render_items(context)?;
        let thread_count = context.resources.thread_count();
        let matches = map_chunks_in_parallel(&items, thread_count, |start, chunk| {
            let indexes = start..start + chunk.len();
            self.condition.evaluate_items(&context.template_context, &items, indexes)
        })?;

        let undefined_count = matches.iter().filter(|is_match| is_match.is_none()).count();
        let mut kept_items: Vec<_> = items
            .iter()
            .zip(matches)
            .filter(|(_, is_match)| is_match.unwrap_or(false) != self.is_inverted)
            .map(|(item, _)| item.clone())
            .collect();

        let mut outcome = StepOutcome::default();
        let total = format_count(items.len() as u64, "item");
        outcome.message = format!("kept {} of {total}", kept_items.len());
        if undefined_count > 0 {
            let affected = format_count(undefined_count as u64, "item");
            outcome.message +=
                &format!("; the condition reads a field that is missing in {affected}");
            if undefined_count == items.len() {
                let hint = "every item lacks a field that `condition` reads; check the field \
                 names in `condition`";
                outcome.errors.push(hint.to_owned());
            }
        }
        outcome.output = match self.mode {
            FilterMode::FilterArray => Json::List(kept_items.into()),
            FilterMode::PassFail => kept_items.pop().unwrap_or_default(),
        };
        Ok(outcome)
    }
}

impl FilterStep {
    /// Returns the values that the condition is tested on.
    fn render_items(&self, context: &StageContext) -> Result<Arc<[Json]>, Error> {
        match (self.mode, context.render_value(&self.items)?) {
            (FilterMode::PassFail, value) => Ok(Arc::new([value])),
            (FilterMode::FilterArray, Json::List(items)) => Ok(items),
            (FilterMode::FilterArray, value) => Err(Error::InvalidUsage(format!(
                "a filter requires a list as `items`, but received a value of type {}; to test one \
                 value, set `mode: pass_fail`",
                value.type_name()
            ))),
        }
    }
}
