//! The DAG that pipelines and workflows compile to, and its static validation.

use std::{collections::HashMap, time::Duration};

use rowgate_core::{
    ContractError, SourceSpan,
    contract::{Node, Variables},
};

use super::{
    requirement::{Requirement, Requirements},
    steps::Step,
    template::{Expression, Template},
};

const MAX_STAGES: usize = 2_000;

/// A node of the DAG.
pub struct Stage {
    pub id: String,
    pub label: Option<String>,
    /// The name of the component that `step` implements.
    pub component: &'static str,
    pub step: Box<dyn Step>,
    pub incoming: Vec<Edge>,
    pub trigger_rule: TriggerRule,
    /// A condition that must hold in addition to `trigger_rule`.
    pub when: Option<Expression>,
    /// The timeout of each attempt.
    pub timeout: Option<Duration>,
    pub retries: usize,
    pub requirements: Requirements,
    /// The span of the stage's id.
    pub span: SourceSpan,
}

/// The condition on its dependencies under which a stage runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TriggerRule {
    /// Every dependency passed, and none propagates a failure.
    AllPassed,
    /// An ancestor failed.
    Failure,
    /// The dependencies finished, with any status.
    Always,
    /// At least one edge fired, and so did every edge from a failed stage. Workflows use this.
    Edges,
}

/// A dependency on the stage `source_index`.
pub struct Edge {
    pub source_index: usize,
    /// Without a condition, the edge fires if its source passed.
    pub condition: Option<EdgeCondition>,
}

pub struct EdgeCondition {
    pub expression: Expression,
    /// The condition as the user wrote it.
    pub text: String,
}

/// The source of a run's output.
pub enum Output {
    Template(Template, Requirements),
    /// The output of the stage with this index.
    Stage(usize),
    /// The output of the last stage in the file that passed.
    Last,
}

/// The index of each stage, by id.
pub struct StageIds(HashMap<String, usize>);

impl StageIds {
    /// Collects the `id` of each item of `list`, and fails if one is repeated.
    pub fn from_list(list: &Node) -> Result<Self, ContractError> {
        let stages = list.items();
        if !(1..=MAX_STAGES).contains(&stages.len()) {
            let message = format!("expected 1 to {MAX_STAGES} stages, found {}", stages.len());
            return Err(list.error(message));
        }

        let mut indexes = HashMap::new();
        for (index, stage) in stages.iter().enumerate() {
            let id_node = stage.require("id")?;
            let id = id_node.text()?;
            if indexes.insert(id.to_owned(), index).is_some() {
                return Err(id_node.error(format!("two stages have the id `{id}`; rename one")));
            }
        }
        Ok(Self(indexes))
    }

    /// Returns the index of the stage whose id is the text of `node`.
    pub fn resolve_node(&self, node: &Node) -> Result<usize, ContractError> {
        self.find_index(node.text()?, &node.span)
    }

    fn find_index(&self, id: &str, span: &SourceSpan) -> Result<usize, ContractError> {
        self.0.get(id).copied().ok_or_else(|| {
            let mut known_ids: Vec<_> = self.0.keys().map(String::as_str).collect();
            known_ids.sort_unstable();
            span.error(format!("there is no stage `{id}`")).with_suggestion(id, known_ids)
        })
    }
}

/// A validated DAG of stages.
pub struct Graph {
    pub name: String,
    /// The stages in the order of the file. A stage's index is its position in this list.
    pub stages: Vec<Stage>,
    pub output: Output,
    /// The stage indexes in topological order.
    order: Vec<usize>,
    /// `ancestors[a][b]` is whether stage `b` is an ancestor of stage `a`.
    ancestors: Vec<Vec<bool>>,
}

impl Graph {
    /// Builds the graph. Fails if it has a cycle, or if a stage uses a result or a variable that
    /// may not exist when it runs. `variables` are those defined before the run.
    pub fn new(
        name: String,
        stages: Vec<Stage>,
        output: Output,
        ids: &StageIds,
        variables: &Variables,
    ) -> Result<Self, ContractError> {
        let order = sort_topologically(&stages)?;
        let ancestors = compute_ancestors(&stages, &order);
        let graph = Self { name, stages, output, order, ancestors };

        for (stage_index, requirement, span) in graph.iter_requirements() {
            graph.validate_requirement(stage_index, requirement, span, ids, variables)?;
        }
        for (stage_index, stage) in graph.stages.iter().enumerate() {
            stage
                .step
                .validate_usage(&|member| graph.is_output_read(stage_index, member))
                .map_err(|message| stage.span.error(message))?;
        }
        Ok(graph)
    }

    /// Iterates over the stages and their indexes, in topological order.
    pub fn iter_in_order(&self) -> impl Iterator<Item = (usize, &Stage)> {
        self.order.iter().map(|&index| (index, &self.stages[index]))
    }

    /// Iterates over the indexes of the ancestors of `stage_index`, in topological order.
    pub fn iter_ancestors(&self, stage_index: usize) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(move |&index| self.is_ancestor(index, stage_index))
    }

    /// Returns whether `descendant` depends on `ancestor`, directly or transitively.
    pub fn is_ancestor(&self, ancestor: usize, descendant: usize) -> bool {
        self.ancestors[descendant][ancestor]
    }

    /// Returns whether no stage depends on `stage_index`.
    pub fn is_leaf(&self, stage_index: usize) -> bool {
        self.ancestors.iter().all(|ancestors| !ancestors[stage_index])
    }

    /// Returns the ids of the direct dependencies of `stage`.
    pub fn list_dependency_ids(&self, stage: &Stage) -> Vec<String> {
        stage.incoming.iter().map(|edge| self.stages[edge.source_index].id.clone()).collect()
    }

    /// Returns whether `template` references a variable that an ancestor of `stage_index` sets.
    pub fn uses_runtime_variable(&self, stage_index: usize, template: &str) -> bool {
        Variables::find_references(template).any(|(_, name)| {
            self.iter_ancestors(stage_index)
                .any(|index| self.stages[index].step.sets_variable(name))
        })
    }

    /// Returns whether any template reads `member` of the output of `stage_index`, or all of that
    /// output.
    pub fn is_output_read(&self, stage_index: usize, member: &str) -> bool {
        self.iter_requirements().any(|(_, requirement, _)| match requirement {
            Requirement::Stage { id, suffix } if *id == self.stages[stage_index].id => {
                let path = suffix.split([' ', '|', '}']).next().unwrap_or_default();
                path == ".output" || path.contains(member)
            }
            _ => false,
        })
    }

    /// Iterates over every requirement, with the index of its stage, or `None` for the output.
    fn iter_requirements(
        &self,
    ) -> impl Iterator<Item = (Option<usize>, &Requirement, &SourceSpan)> {
        let stage_requirements =
            self.stages.iter().enumerate().map(|(index, stage)| (Some(index), &stage.requirements));
        let output_requirements = match &self.output {
            Output::Template(_, requirements) => Some((None, requirements)),
            Output::Stage(_) | Output::Last => None,
        };
        stage_requirements.chain(output_requirements).flat_map(|(index, requirements)| {
            requirements.iter().map(move |(requirement, span)| (index, requirement, span))
        })
    }

    /// Fails unless `requirement` is met before `stage_index` runs. The output, for which the index
    /// is `None`, follows every stage.
    fn validate_requirement(
        &self,
        stage_index: Option<usize>,
        requirement: &Requirement,
        span: &SourceSpan,
        ids: &StageIds,
        variables: &Variables,
    ) -> Result<(), ContractError> {
        let runs_earlier =
            |index| stage_index.is_none_or(|stage_index| self.is_ancestor(index, stage_index));

        let provider_index = match requirement {
            Requirement::Access(_) | Requirement::Reference(_) => return Ok(()),
            Requirement::Stage { id, .. } => ids.find_index(id, span)?,
            Requirement::Variable(name)
                if variables.defined_values().any(|(defined_name, _)| defined_name == name) =>
            {
                variables.mark_used(name);
                return Ok(());
            }
            Requirement::Substitution(name) if variables.get(name).is_ok() => return Ok(()),
            Requirement::Variable(name) | Requirement::Substitution(name) => (0..self.stages.len())
                .filter(|&index| self.stages[index].step.sets_variable(name))
                .max_by_key(|&index| runs_earlier(index))
                .ok_or_else(|| build_undefined_variable_error(name, span))?,
        };
        if runs_earlier(provider_index) {
            return Ok(());
        }

        let id = &self.stages[provider_index].id;
        Err(span
            .error(format!(
                "stage `{id}` is not an ancestor, so it is not guaranteed to run before this stage"
            ))
            .with_help(format!("add `{id}` to its `depends_on`")))
    }
}

fn build_undefined_variable_error(name: &str, span: &SourceSpan) -> ContractError {
    span.error(format!("the variable `{name}` is not defined"))
        .with_help(format!("pass --var {name}=…, or set it under `vars` or in an earlier stage"))
        .with_unresolved_variable(name)
}

/// Returns the indexes of `stages` in depth-first post-order, or an error that shows a cycle.
fn sort_topologically(stages: &[Stage]) -> Result<Vec<usize>, ContractError> {
    let mut order = Vec::with_capacity(stages.len());
    let mut is_sorted = vec![false; stages.len()];

    for root in 0..stages.len() {
        if is_sorted[root] {
            continue;
        }
        let mut path = vec![root];
        while let Some(&current) = path.last() {
            let mut dependencies = stages[current].incoming.iter().map(|edge| edge.source_index);
            let Some(dependency) = dependencies.find(|&index| !is_sorted[index]) else {
                is_sorted[current] = true;
                order.push(current);
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|&index| index == dependency) {
                return Err(build_cycle_error(stages, &path[start..]));
            }
            path.push(dependency);
        }
    }
    Ok(order)
}

/// `cycle` lists stages that each depend on the next, and the last on the first.
fn build_cycle_error(stages: &[Stage], cycle: &[usize]) -> ContractError {
    let first = &stages[cycle[0]];
    let mut ids = vec![first.id.as_str()];
    ids.extend(cycle.iter().rev().map(|&index| stages[index].id.as_str()));
    first.span.error(format!("the stages' dependencies form a cycle: {}", ids.join(" → ")))
}

/// Computes the transitive closure of the dependencies. `order` is topological.
fn compute_ancestors(stages: &[Stage], order: &[usize]) -> Vec<Vec<bool>> {
    let mut ancestors = vec![Vec::new(); stages.len()];
    for &index in order {
        let mut row = vec![false; stages.len()];
        for edge in &stages[index].incoming {
            for (is_ancestor, is_inherited) in row.iter_mut().zip(&ancestors[edge.source_index]) {
                *is_ancestor |= is_inherited;
            }
            row[edge.source_index] = true;
        }
        ancestors[index] = row;
    }
    ancestors
}
