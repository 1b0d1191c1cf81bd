//! Parses a workflow's `trigger_type` and `trigger_config`.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::Timestamp;
use rowgate_core::{ContractError, SourceFile, contract::Node, types::Zone};

/// The event on which the server starts a workflow.
pub enum Trigger {
    /// Only an explicit request.
    Manual,
    /// A POST to the workflow's webhook URL.
    Webhook,
    /// The times of a cron schedule.
    Schedule(Box<Schedule>),
}

/// A cron expression in a time zone.
pub struct Schedule {
    cron: Cron,
    /// The time zone in which the expression is evaluated.
    pub zone: Zone,
    /// The expression followed by the name of the time zone.
    pub text: String,
    /// The input of each run, as JSON.
    pub input: Option<String>,
}

impl Trigger {
    /// Parses the trigger of the workflow in `file`.
    pub fn parse(file: SourceFile) -> Result<Self, ContractError> {
        Self::from_node(&Node::parse(file)?)
    }

    /// Parses the trigger of the workflow whose definition is `root`.
    pub(crate) fn from_node(root: &Node) -> Result<Self, ContractError> {
        let Some(trigger_type) = root.get_non_null("trigger_type") else {
            let config = root.get_non_null("trigger_config");
            if let Some(expression) = config.and_then(|config| config.get("cron_expression")) {
                return Err(
                    expression.error("a `cron_expression` requires `trigger_type: schedule`")
                );
            }
            return Ok(Self::Manual);
        };

        let choices = ["manual", "webhook", "schedule"].map(|name| (name, name));
        match trigger_type.parse_choice("trigger type", &choices)? {
            "webhook" => Ok(Self::Webhook),
            "schedule" => {
                let schedule = Schedule::parse(root.require("trigger_config")?)?;
                Ok(Self::Schedule(Box::new(schedule)))
            }
            _ => Ok(Self::Manual),
        }
    }
}

impl Schedule {
    fn parse(config: &Node) -> Result<Self, ContractError> {
        config.validate_keys(&["cron_expression", "timezone", "input"])?;
        let expression = config.require("cron_expression")?;
        let expression_text = expression.text()?;

        // As in Vixie cron, a list of hours also counts as fixed times, which fire exactly once
        // across a daylight saving transition.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(expression_text).map_err(|error| {
            expression
                .error(error.to_string())
                .with_help("`cron_expression` must have five fields, as in `0 3 * * *`")
        })?;

        let zone = config.get_non_null("timezone");
        let schedule = Self {
            cron,
            text: format!("{expression_text} {}", zone.map_or(Ok("UTC"), Node::text)?),
            zone: zone.map_or(Ok(Zone::utc()), Zone::parse)?,
            input: config.get_non_null("input").map(Node::to_json),
        };
        if schedule.next_after(Timestamp::now()).is_none() {
            return Err(expression
                .error(format!("the `cron_expression` `{expression_text}` never matches"))
                .with_help("check that the day exists in the month"));
        }
        Ok(schedule)
    }

    /// Returns the first scheduled time that is strictly later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let local_time = time.to_zoned_datetime(self.zone.rules.clone());
        let next = self.cron.find_next_occurrence(&local_time, false).ok()?;
        Some(next.timestamp())
    }

    /// Iterates over the scheduled times that are strictly later than `time`.
    pub(crate) fn iter_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |previous| self.next_after(*previous))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the first three times, in UTC, at which `expression` fires in Paris after midnight
    /// UTC on `date`.
    fn list_fire_times(expression: &str, date: &str) -> Vec<String> {
        let text = format!("{{cron_expression: '{expression}', timezone: Europe/Paris}}");
        let config = Node::parse(SourceFile { name: "workflow".to_owned(), text }).unwrap();
        let schedule = Schedule::parse(&config).unwrap();

        let midnight = format!("{date}T00:00Z").parse().unwrap();
        schedule
            .iter_after(midnight)
            .take(3)
            .map(|time| time.strftime("%d %R").to_string())
            .collect()
    }

    #[test]
    fn daily_schedule_fires_once_across_dst_transitions() {
        let cases = [
            ("30 2 * * *", "2027-03-27", ["27 01:30", "28 01:00", "29 00:30"]),
            ("30 2 * * *", "2027-10-30", ["30 00:30", "31 00:30", "01 01:30"]),
            ("30 2,14 * * *", "2027-10-31", ["31 00:30", "31 13:30", "01 01:30"]),
            ("30 * * * *", "2027-10-31", ["31 00:30", "31 01:30", "31 02:30"]),
        ];
        for (expression, date, expected) in cases {
            assert_eq!(list_fire_times(expression, date), expected, "{expression} on {date}");
        }
    }
}
