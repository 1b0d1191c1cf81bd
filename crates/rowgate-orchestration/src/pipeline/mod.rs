//! Pipelines and workflows, which both compile to one DAG of stages.
//!
//! `parse` builds a `Graph` whose stages each hold a `Step`, `executor` runs the stages on threads,
//! and `run` assembles the result. Without the `pipelines` feature, `disabled.rs` replaces this
//! file.

mod access;
mod attempt;
mod context;
mod dataset;
mod dry_run;
mod executor;
mod graph;
mod host;
mod input;
mod jmespath;
mod mermaid;
mod options;
mod parse;
mod requirement;
mod result;
mod run;
mod sql;
mod steps;
mod template;
mod value;

use std::{path::Path, sync::Arc};

use rowgate::{
    Error, Loader,
    runtime::{scratch::ScratchDirectory, threads::run_on_large_stack},
};
use rowgate_core::{
    SourceFile,
    contract::{Node, Variables},
    rules::JsonSchema,
};
use rowgate_io::Location;

use self::{graph::Graph, steps::ParseContext};
pub use self::{
    host::PipelineHost,
    options::{RunEvent, RunOptions},
    parse::build_pipeline_schema,
    result::{RunResult, StageOutline, StageResult},
};
use crate::{
    definitions::parse_definitions,
    store::{DocumentKind, Origin, Store, StoredDefinition},
};

/// A pipeline or a workflow that has been validated and is ready to run.
///
/// ```
/// use rowgate::{Loader, Resources, SourceFile};
/// use rowgate_orchestration::{Pipeline, RunOptions};
///
/// let text = r#"
/// stages:
///   - {id: total, component: json_transform, config: {data: "{{ input }}", expression: sum(@)}}
/// "#;
/// let file = SourceFile { name: "total.yaml".to_owned(), text: text.to_owned() };
/// let pipeline = Pipeline::from_file(file, &Loader::default(), None)?;
///
/// let input = Some("[0.1, 0.2]".to_owned());
/// let result = pipeline.run(RunOptions::new(input, Resources::default()))?;
/// assert_eq!(result.output.get(), "0.3");
/// # Ok::<(), rowgate::Error>(())
/// ```
pub struct Pipeline {
    graph: Graph,
    input_schema: Option<JsonSchema>,
    /// The caller's loader, with the file's `vars` added to its variables.
    loader: Loader,
    origin: Origin,
    /// The file that defines the pipeline, if it exists on disk.
    definition_file: Option<Location>,
    /// The store, overlaid with the file's own connections, validations and actions.
    store: Option<Store>,
    /// Holds the temporary store, if the file has definitions and the caller has no store.
    _scratch: ScratchDirectory,
}

impl Pipeline {
    /// Compiles the file at `location`, or if there is none, the stored workflow of that name.
    pub fn load(
        location: &str,
        loader: &Loader,
        store: Option<&Store>,
    ) -> Result<Arc<Self>, Error> {
        let file = loader.read_file_or_stored(location, |name| match store {
            Some(store) => store.find_document_source(DocumentKind::Workflow, name),
            None => Ok(None),
        })?;
        Self::from_file(file, loader, store)
    }

    /// Compiles the YAML or JSON in `file`. It may reference the definitions in `store`.
    pub fn from_file(
        file: SourceFile,
        loader: &Loader,
        store: Option<&Store>,
    ) -> Result<Arc<Self>, Error> {
        Self::from_node(&Node::parse(file)?, loader, store)
    }

    /// Compiles a workflow whose only node runs the code block `block`.
    pub fn from_code_block(
        block: &Node,
        loader: &Loader,
        store: Option<&Store>,
    ) -> Result<Arc<Self>, Error> {
        let slug = block.require("slug")?;
        let node = block.with_map([
            ("id", slug.clone()),
            ("type", block.with_text("codeblock")),
            ("component_ref", slug.clone()),
        ]);
        let root = block.with_map([
            ("slug", slug.clone()),
            ("code_blocks", block.clone()),
            ("nodes", block.with_list(vec![node])),
        ]);
        Self::from_node(&root, loader, store)
    }

    fn from_node(root: &Node, loader: &Loader, store: Option<&Store>) -> Result<Arc<Self>, Error> {
        run_on_large_stack(|| Self::compile(root, loader, store).map(Arc::new))
    }

    fn compile(root: &Node, loader: &Loader, store: Option<&Store>) -> Result<Self, Error> {
        let origin = Origin::from_file(root);
        let variables = origin.resolve_variables(&loader.variables)?;
        let loader = Loader { variables, ..loader.clone() };
        let scratch = ScratchDirectory::new(std::env::temp_dir());
        let store = overlay_definitions(store, root, &origin, &scratch)?;

        let context = ParseContext { loader: &loader, origin: &origin, store: store.as_ref() };
        let graph = parse::parse_graph(root, &context)?;
        let input_schema =
            root.get_non_null("input_schema").map(steps::compile_schema).transpose()?;
        loader.variables.reject_misspelled_names()?;

        let path = Path::new(&root.span.file.name);
        let definition_file = path.is_file().then(|| Location::from_path(path.to_owned()));
        Ok(Self { graph, input_schema, loader, origin, definition_file, store, _scratch: scratch })
    }

    /// Returns the pipeline's `slug`, or else its `name`, or else the stem of its file name.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    /// Iterates over the ids of the stages, in topological order.
    pub fn stage_ids(&self) -> impl Iterator<Item = &str> {
        self.graph.iter_in_order().map(|(_, stage)| stage.id.as_str())
    }

    /// Describes each stage, in topological order.
    pub fn outline(&self) -> Vec<StageOutline> {
        self.graph
            .iter_in_order()
            .map(|(_, stage)| StageOutline {
                id: stage.id.clone(),
                label: stage.label.clone(),
                component: stage.component,
                after: self.graph.list_dependency_ids(stage),
            })
            .collect()
    }

    /// Renders the DAG as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        mermaid::render_flowchart(&self.graph)
    }

    /// Returns the locations that the stages read and write, as far as they resolve before the run.
    pub fn list_locations(&self) -> Vec<Location> {
        self.graph
            .stages
            .iter()
            .flat_map(|stage| stage.requirements.iter_accesses())
            .filter_map(|(access, _)| {
                access.resolve_location(self.store.as_ref(), self.variables()).ok()
            })
            .collect()
    }

    /// Returns the variables that are defined before any stage runs.
    fn variables(&self) -> &Variables {
        &self.loader.variables
    }
}

/// Returns `store` overlaid with the connections, validations and actions that `root` defines.
///
/// If there are definitions and no store, their results are written to a temporary store in
/// `scratch`.
fn overlay_definitions(
    store: Option<&Store>,
    root: &Node,
    origin: &Origin,
    scratch: &ScratchDirectory,
) -> Result<Option<Store>, Error> {
    let definitions: Vec<_> = parse_definitions(root)?
        .into_iter()
        .map(|(kind, node)| (kind, StoredDefinition { node, origin: origin.clone() }))
        .collect();
    if definitions.is_empty() {
        return Ok(store.cloned());
    }

    let store = match store {
        Some(store) => store.clone(),
        None => {
            let path = scratch.allocate_path("db")?;
            Store::create(Some(&path.to_string_lossy()), &Variables::default())?
        }
    };
    Ok(Some(store.with_local_definitions(definitions)))
}
