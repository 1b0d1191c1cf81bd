//! Imports one object of an ODCS document.
//!
//! A constraint that Rowgate cannot enforce is an error that names it, unless the user waives it.

use indexmap::IndexSet;
use rowgate_core::{
    Contract, ContractError,
    contract::{Node, Variables},
    formatting::format_list,
};

use crate::{get_non_null_items, parse_translated};

/// The variable that lists the names of waived ODCS constraints, separated by commas.
pub const WAIVE_VARIABLE: &str = "ROWGATE_WAIVE";

/// The keys of any schema element that do not constrain the data.
pub(super) const ELEMENT_METADATA_KEYS: &[&str] = &[
    "id",
    "name",
    "physicalType",
    "description",
    "businessName",
    "authoritativeDefinitions",
    "tags",
    "customProperties",
];

const OBJECT_KEYS: &[&str] = &[
    "logicalType",
    "physicalName",
    "dataGranularityDescription",
    "properties",
    "relationships",
    "quality",
];

pub(super) struct Importer<'a> {
    variables: &'a Variables,
    /// The `name`, `physicalName` and `id` of the selected object.
    pub object_names: Vec<String>,
    /// The constraint names in [`WAIVE_VARIABLE`].
    waivers: Vec<String>,
    /// The names of the constraints that a waiver removed.
    waived_constraints: IndexSet<String>,
    unsupported_constraints: Vec<UnsupportedConstraint>,
    /// The translated entries of `rules`.
    pub rules: Vec<Node>,
    /// The properties translated so far.
    pub columns: Vec<Column>,
    /// The constraint name and the value of each `defaultTimezone`.
    pub time_zones: Vec<(String, Node)>,
}

struct UnsupportedConstraint {
    node: Node,
    name: String,
    reason: String,
}

/// A property that a rule can refer to.
#[derive(Clone)]
pub(super) struct Column {
    /// The dotted path of ODCS logical names.
    pub logical_path: String,
    /// The path of physical names, with `[]` for the items of a list.
    pub segments: Vec<String>,
    /// The name of the Rowgate type.
    pub type_name: Option<String>,
    pub is_in_list: bool,
}

impl Column {
    /// Returns the path of the Rowgate field.
    pub fn field_path(&self) -> String {
        self.segments.join(".").replace(".[]", "[]")
    }
}

pub(crate) fn is_odcs_document(root: &Node) -> bool {
    root.get("kind").is_some_and(|kind| kind.text().is_ok_and(|kind| kind == "DataContract"))
}

/// Imports the object that the location of `root` selects.
pub(crate) fn import_odcs(root: &Node, variables: &Variables) -> Result<Contract, ContractError> {
    let version = root.require("apiVersion")?;
    if !version.text()?.starts_with("v3.") {
        return Err(version.error(format!(
            "only version 3 of the Open Data Contract Standard is supported, not `{}`",
            version.text()?
        )));
    }
    let object = select_object(root)?;
    let mut importer = Importer::new(object, variables);
    object.validate_keys(&[ELEMENT_METADATA_KEYS, OBJECT_KEYS].concat())?;

    let fields = importer.translate_properties(object, None)?;
    importer.translate_rules(object, None)?;
    let time_zone = importer.select_time_zone();
    importer.reject_unsupported_constraints()?;
    if fields.entries()?.is_empty() && importer.rules.is_empty() {
        return Err(object.error("the object defines no checks; add `properties` or `quality`"));
    }

    let mut notes = Vec::new();
    if !importer.waived_constraints.is_empty() {
        let names = format_list(importer.waived_constraints.iter().map(String::as_str));
        notes.push(format!("waived constraints are not checked: {names}"));
    }
    if root.get_non_null("slaProperties").is_some() {
        notes.push("the service levels under `slaProperties` are not checked".to_owned());
    }

    let mut entries = vec![
        ("name", object.require("name")?.clone()),
        ("fields", fields),
        ("rules", object.with_list(importer.rules)),
    ];
    if let Some(description) = object.get_non_null("description") {
        entries.push(("description", description.clone()));
    }
    if let Some(time_zone) = time_zone {
        entries.push(("timezone", time_zone));
    }
    Ok(Contract { notes, ..parse_translated(&root.with_map(entries), variables)? })
}

fn list_element_names(element: &Node) -> Vec<String> {
    ["name", "physicalName", "id"]
        .iter()
        .filter_map(|key| element.get(key)?.text().ok().map(str::to_owned))
        .collect()
}

/// Returns the object that the `#` fragment of the document's location names, or the only object.
fn select_object(root: &Node) -> Result<&Node, ContractError> {
    let objects = get_non_null_items(root, "schema");
    if objects.is_empty() {
        return Err(root.error("the document has no `schema`; add one with at least one object"));
    }
    let primary_names: Vec<String> =
        objects.iter().filter_map(|object| list_element_names(object).into_iter().next()).collect();
    let primary_names = primary_names.iter().map(String::as_str);

    // A `#` that is followed by a directory or a `.yaml` or `.yml` extension is part of the path.
    let fragment = root.span.file.name.rsplit_once('#').map(|(_, fragment)| fragment);
    let selector = fragment.filter(|name| !name.contains(['/', '\\']) && !name.ends_with("ml"));
    match (selector, objects) {
        (None, [object]) => Ok(object),
        (None, _) => {
            let help = format!(
                "append `#` and one of these object names to the contract's location: {}",
                format_list(primary_names)
            );
            Err(root
                .require("schema")?
                .error("`schema` contains several objects, and none is selected")
                .with_help(help))
        }
        (Some(selector), _) => objects
            .iter()
            .find(|object| list_element_names(object).iter().any(|name| name == selector))
            .ok_or_else(|| {
                ContractError::new(format!("the document has no object `{selector}`"))
                    .with_suggestion(selector, primary_names)
            }),
    }
}

/// One end of a relationship.
struct PropertyReference<'a> {
    object: &'a str,
    property: &'a str,
}

impl<'a> PropertyReference<'a> {
    /// Parses `OBJECT.PROPERTY` or `schema/OBJECT/properties/PROPERTY`.
    fn parse(node: &'a Node) -> Result<Self, ContractError> {
        let mut segments =
            node.text()?.rsplit(['.', '/', '#']).filter(|segment| *segment != "properties");
        let property = segments.next().unwrap_or_default();
        let object = segments.next().unwrap_or_default();
        Ok(Self { object, property })
    }
}

impl<'a> Importer<'a> {
    fn new(object: &Node, variables: &'a Variables) -> Self {
        let waivers = variables.get(WAIVE_VARIABLE).unwrap_or_default();
        Self {
            variables,
            object_names: list_element_names(object),
            waivers: waivers.split(',').map(|name| name.trim().to_owned()).collect(),
            waived_constraints: IndexSet::new(),
            unsupported_constraints: Vec::new(),
            rules: Vec::new(),
            columns: Vec::new(),
            time_zones: Vec::new(),
        }
    }

    /// Returns the name by which `--waive` refers to `keyword` on `column`, or on the object.
    pub fn build_constraint_name(&self, column: Option<&Column>, keyword: &str) -> String {
        let subject = column.map(|column| &column.logical_path).or(self.object_names.first());
        format!("{}.{keyword}", subject.map_or("", String::as_str))
    }

    /// Returns whether the user waived the constraint `name` explicitly, and records it if so.
    pub fn apply_waiver(&mut self, name: &str) -> bool {
        let is_waived = self.waivers.iter().any(|waiver| waiver == name);
        if is_waived {
            self.waived_constraints.insert(name.to_owned());
        }
        is_waived
    }

    /// Records that the constraint `name` cannot be enforced, which fails the import unless it is waived.
    pub fn report_unsupported(&mut self, node: &Node, name: String, reason: impl Into<String>) {
        if self.waivers.iter().any(|waiver| *waiver == name || waiver == "all") {
            self.waived_constraints.insert(name);
            return;
        }
        let constraint = UnsupportedConstraint { node: node.clone(), name, reason: reason.into() };
        self.unsupported_constraints.push(constraint);
    }

    /// Translates the `quality` and `relationships` of an object or a property.
    pub fn translate_rules(
        &mut self,
        element: &Node,
        column: Option<&Column>,
    ) -> Result<(), ContractError> {
        for rule in get_non_null_items(element, "quality") {
            self.translate_quality_rule(rule, column)?;
        }
        for relationship in get_non_null_items(element, "relationships") {
            self.translate_relationship(relationship, column)?;
        }
        Ok(())
    }

    /// Finds a column by its logical or physical `path`. The error points at `node`.
    pub fn find_column(&self, node: &Node, path: &str) -> Result<&Column, ContractError> {
        self.columns
            .iter()
            .find(|column| column.logical_path == path || column.field_path() == path)
            .ok_or_else(|| {
                let paths = self.columns.iter().map(|column| column.logical_path.as_str());
                node.error(format!("unknown property `{path}`")).with_suggestion(path, paths)
            })
    }

    /// Translates a foreign key. The variable named after the target object specifies its location.
    fn translate_relationship(
        &mut self,
        relationship: &Node,
        column: Option<&Column>,
    ) -> Result<(), ContractError> {
        let targets = relationship.require("to")?.items().iter().map(PropertyReference::parse);
        let targets: Vec<_> = targets.collect::<Result<_, _>>()?;
        let target_object = targets.first().map_or("", |target| target.object);
        if self.variables.defined_values().all(|(name, _)| name != target_object) {
            let name = self.build_constraint_name(column, &format!("references.{target_object}"));
            let reason = format!(
                "a foreign key requires --var {target_object}=LOCATION, the location of the referenced data"
            );
            self.report_unsupported(relationship, name, reason);
            return Ok(());
        }

        let mut fields = Vec::new();
        if let Some(column) = column {
            fields.push(relationship.with_text(&column.field_path()));
        } else {
            for source in relationship.require("from")?.items() {
                let column =
                    self.find_column(source, PropertyReference::parse(source)?.property)?;
                fields.push(relationship.with_text(&column.field_path()));
            }
        }

        let target_fields =
            targets.iter().map(|target| relationship.with_text(target.property)).collect();
        // An unexpanded variable resolves against the working directory, and keeps any password
        // out of failure reasons.
        let location = relationship.with_text(&format!("${{{target_object}}}"));
        let references = relationship.with_map([
            ("fields", relationship.with_list(fields)),
            ("in", location),
            ("to", relationship.with_list(target_fields)),
        ]);
        self.rules.push(relationship.with_map([("references", references)]));
        Ok(())
    }

    /// Returns the first `defaultTimezone`, and reports each different one as unsupported.
    fn select_time_zone(&mut self) -> Option<Node> {
        let time_zones = std::mem::take(&mut self.time_zones);
        let (_, first) = time_zones.first()?;
        for (name, time_zone) in &time_zones {
            if time_zone.text().ok() != first.text().ok() {
                let reason = "a contract has one time zone for all of its timestamps";
                self.report_unsupported(time_zone, name.clone(), reason);
            }
        }
        Some(first.clone())
    }

    fn reject_unsupported_constraints(&self) -> Result<(), ContractError> {
        let Some(first) = self.unsupported_constraints.first() else { return Ok(()) };

        let mut message = "Rowgate cannot enforce all of this contract:".to_owned();
        for UnsupportedConstraint { name, reason, .. } in &self.unsupported_constraints {
            message.push_str(&format!("\n  {name}: {reason}"));
        }
        let help = "--waive NAME skips one of these constraints, and --waive all skips them all";
        Err(first.node.error(message).with_help(help))
    }
}
