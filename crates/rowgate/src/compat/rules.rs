//! Compares the entries of `rules`, except those that only add unconditional constraints to a field.

use rowgate_core::{
    ContractError, Plan,
    contract::{RuleSpec, Severity},
    formatting::truncate_text,
    redact_credentials,
};

use super::{Comparison, Impact};

/// The most characters of a rule's signatures that identify an unnamed rule.
const MAX_TITLE_LENGTH: usize = 80;

/// A rule with the normalized keys that determine its outcome.
struct ComparableRule<'a> {
    spec: &'a RuleSpec,
    signatures: Vec<String>,
}

impl<'a> ComparableRule<'a> {
    fn list_all(plan: &'a Plan) -> Result<Vec<Self>, ContractError> {
        let mut rules = Vec::new();
        for rule in plan.declared_rules() {
            if !rule.spec.is_unconditional() {
                rules.push(Self { spec: rule.spec, signatures: rule.list_signatures()? });
            }
        }
        Ok(rules)
    }

    fn format_title(&self) -> String {
        match &self.spec.name {
            Some(name) => name.clone(),
            None => {
                redact_credentials(&truncate_text(&self.signatures.join(", "), MAX_TITLE_LENGTH))
            }
        }
    }

    fn is_error(&self) -> bool {
        self.spec.severity == Severity::Error
    }

    fn is_identical(&self, other: &Self) -> bool {
        self.has_same_condition(other)
            && self.spec.severity == other.spec.severity
            && self.spec.threshold == other.spec.threshold
    }

    fn has_same_condition(&self, other: &Self) -> bool {
        self.signatures == other.signatures
    }

    fn has_same_name(&self, other: &Self) -> bool {
        self.spec.name.is_some() && self.spec.name == other.spec.name
    }
}

impl Comparison<'_> {
    pub(super) fn compare_rules(&mut self) -> Result<(), ContractError> {
        let mut old_rules = ComparableRule::list_all(self.old)?;
        let mut new_rules = ComparableRule::list_all(self.new)?;

        // Pair the rules by decreasing similarity. Those left over were removed or added.
        for is_match in [
            ComparableRule::is_identical,
            ComparableRule::has_same_condition,
            ComparableRule::has_same_name,
        ] {
            for old in std::mem::take(&mut old_rules) {
                match new_rules.iter().position(|new| is_match(&old, new)) {
                    Some(index) => self.compare_rule(&old, &new_rules.remove(index)),
                    None => old_rules.push(old),
                }
            }
        }

        for removed in old_rules {
            let description = format!("this {} rule was removed", removed.spec.severity.as_str());
            self.add_change(
                &removed.format_title(),
                Impact::new(false, removed.is_error()),
                description,
            );
        }
        for added in new_rules {
            let description = format!("is a new {} rule", added.spec.severity.as_str());
            self.add_change(
                &added.format_title(),
                Impact::producers_if(added.is_error()),
                description,
            );
        }
        Ok(())
    }

    fn compare_rule(&mut self, old: &ComparableRule<'_>, new: &ComparableRule<'_>) {
        let title = new.format_title();
        // The condition and the threshold affect validity only at the `error` severity.
        let limit_to_errors =
            |impact| if old.is_error() && new.is_error() { impact } else { Impact::None };

        if !old.has_same_condition(new) {
            self.add_change(&title, limit_to_errors(Impact::Unknown), "tests something else");
        }

        self.compare_values(
            &format!("{title}.severity"),
            [old.spec.severity.as_str(), new.spec.severity.as_str()],
            Impact::new(new.is_error(), old.is_error()),
        );

        let thresholds = [old.spec.threshold, new.spec.threshold];
        let impact = match thresholds {
            [Some(old), Some(new)] => Impact::from_direction(new > old),
            _ => Impact::Unknown,
        };
        let labels = thresholds.map(|threshold| {
            threshold.map_or("the contract's".to_owned(), |threshold| threshold.to_string())
        });
        self.compare_values(&format!("{title}.threshold"), labels, limit_to_errors(impact));
    }
}
