//! Validates chains, in which a validation triggers actions that run further validations.

use std::collections::HashSet;

use rowgate::Error;
use rowgate_core::ContractError;

use super::definition::{Action, ActionKind};
use crate::{
    reconcile::Validation,
    store::{DefinitionKind, Store},
};

const MAX_CHAIN_LENGTH: usize = 200;

/// A validation or an action, by its code.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Link {
    kind: DefinitionKind,
    code: String,
}

impl Link {
    fn for_validation(code: String) -> Self {
        Self { kind: DefinitionKind::Validation, code }
    }

    fn for_action(code: String) -> Self {
        Self { kind: DefinitionKind::Action, code }
    }
}

/// Traverses the chains that start at `validation_codes` and `action_codes`, and returns an error
/// for each reachable code that the store lacks.
///
/// Fails if a chain has a cycle or exceeds [`MAX_CHAIN_LENGTH`].
pub fn find_missing_definitions(
    store: &Store,
    validation_codes: &[String],
    action_codes: &[String],
) -> Result<Vec<ContractError>, Error> {
    let mut walker =
        ChainWalker { store, path: Vec::new(), visited: HashSet::new(), missing: Vec::new() };
    for code in validation_codes {
        walker.visit_link(Link::for_validation(code.clone()))?;
    }
    for code in action_codes {
        walker.visit_link(Link::for_action(code.clone()))?;
    }
    Ok(walker.missing)
}

/// A depth-first search over links.
struct ChainWalker<'s> {
    store: &'s Store,
    /// The links from the start of the chain to the current one.
    path: Vec<Link>,
    visited: HashSet<Link>,
    missing: Vec<ContractError>,
}

impl ChainWalker<'_> {
    fn visit_link(&mut self, link: Link) -> Result<(), Error> {
        self.ensure_chain_can_extend(&link)?;
        if !self.visited.insert(link.clone()) {
            return Ok(());
        }

        let definitions = match self.store.require_definitions(link.kind, &link.code) {
            Ok(definitions) => definitions,
            Err(Error::Contract(error)) => {
                self.missing.push(error);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let mut successors = Vec::new();
        for definition in definitions {
            if link.kind == DefinitionKind::Validation {
                let Validation { on_pass, on_fail, .. } =
                    Validation::parse(&definition.node, None)?;
                successors.extend(on_pass.into_iter().chain(on_fail).map(Link::for_action));
            } else if let ActionKind::Validation(code) = Action::parse(&definition.node, None)?.kind
            {
                successors.push(Link::for_validation(code));
            }
        }

        self.path.push(link);
        for successor in successors {
            self.visit_link(successor)?;
        }
        self.path.pop();
        Ok(())
    }

    fn ensure_chain_can_extend(&self, link: &Link) -> Result<(), Error> {
        if let Some(start) = self.path.iter().position(|earlier| earlier == link) {
            let cycle = self.path[start..].iter().chain([link]);
            let codes: Vec<_> = cycle.map(|link| link.code.as_str()).collect();
            return Err(Error::InvalidUsage(format!(
                "validations and actions would run in a loop: {}; remove one of these references",
                codes.join(" → ")
            )));
        }
        if self.path.len() > MAX_CHAIN_LENGTH {
            return Err(Error::InvalidUsage(format!(
                "a chain of validations and actions exceeds {MAX_CHAIN_LENGTH} links at `{}`; \
                 shorten the chain",
                link.code
            )));
        }
        Ok(())
    }
}
