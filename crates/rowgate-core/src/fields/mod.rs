//! The compiled fields of a contract, including nested ones, in one flat list.

mod compute;
mod literal;
mod preprocess;

use std::{collections::HashMap, ops::Index, sync::Arc};

use arrow::datatypes::{DataType, Field as ArrowField};
pub use compute::{Compute, ExpressionResult};
use jiff::{civil::date, fmt::strtime, tz::TimeZone};
pub(crate) use literal::Literal;
pub use literal::TypedValue;
pub use preprocess::Preprocessor;

use crate::{
    batch::FieldNames,
    contract::{Contract, Entry, FieldSpec, Node},
    diagnostics::{ContractError, SourceSpan, find_closest_match},
    formatting::format_list,
    json,
    types::{ConversionOptions, LogicalType, temporal},
};

/// The index of a field in [`Fields::all`], which is in depth-first pre-order.
pub type FieldId = usize;

/// A declared field, compiled for conversion.
#[derive(Debug)]
pub struct Field {
    /// The field's name. It is empty for the item of a list.
    pub name: String,
    /// The path from the root of the record, as in `address.zip` or `lines[].sku`.
    pub path: String,
    /// The enclosing object or list, or `None` for a top-level field.
    pub parent: Option<FieldId>,
    /// The declared members of an object, or the one item field of a list.
    pub children: Vec<FieldId>,
    /// One past the ID of the last descendant.
    pub subtree_end: FieldId,
    /// Whether an ancestor is a list, so that a record can have several values of the field.
    pub in_list: bool,
    /// The names and aliases of `children`.
    pub names: FieldNames,
    /// The options for converting values to the field's type.
    pub conversion: ConversionOptions,
    /// The steps that run before conversion.
    pub preprocessor: Preprocessor,
    /// The `compute` expression, if the field has one.
    pub compute: Option<Box<dyn Compute>>,
    /// Whether the field has `aliases`.
    pub has_aliases: bool,
    /// Whether the value, or a value inside it, must be redacted in reports.
    pub sensitive: bool,
    /// The name as a JSON key with its colon: `"name":`.
    pub json_key: String,
    pub(crate) constraints: Vec<Entry>,
}

impl Field {
    /// Returns the declared type, or the type that was inferred from `compute`.
    pub fn logical_type(&self) -> LogicalType {
        self.conversion.logical_type
    }
}

/// All fields of a contract, indexed by [`FieldId`].
#[derive(Debug, Default)]
pub struct Fields {
    pub(crate) all: Vec<Field>,
    pub(crate) top_level: Vec<FieldId>,
    pub(crate) names: Arc<FieldNames>,
    pub(crate) ids_by_path: HashMap<String, FieldId>,
    /// The computed fields, in dependency order.
    pub(crate) computed: Vec<FieldId>,
    /// Whether clean records are written as they were read, without conversion.
    pub is_passthrough: bool,
}

impl Index<FieldId> for Fields {
    type Output = Field;

    fn index(&self, id: FieldId) -> &Field {
        &self.all[id]
    }
}

impl Fields {
    /// Adds the sibling fields `specs` and their descendants under `parent`. Returns their IDs and names.
    pub(crate) fn add_fields(
        &mut self,
        specs: &[FieldSpec],
        parent: Option<FieldId>,
        contract: &Contract,
    ) -> Result<(Vec<FieldId>, FieldNames), ContractError> {
        let mut ids = Vec::new();
        let mut names = FieldNames::default();
        for spec in specs {
            let is_required = !spec.optional && spec.default.is_none() && spec.compute.is_none();
            names
                .add_field(std::iter::once(&spec.name).chain(&spec.aliases), is_required)
                .map_err(|name| {
                    let error = spec
                        .span
                        .error(format!("`{name}` is already the name or alias of another field"));
                    error.with_help("names and `aliases` must be unique among sibling fields")
                })?;
            ids.push(self.add_field(spec, parent, contract)?);
        }
        Ok((ids, names))
    }

    fn add_field(
        &mut self,
        spec: &FieldSpec,
        parent_id: Option<FieldId>,
        contract: &Contract,
    ) -> Result<FieldId, ContractError> {
        let id = self.all.len();
        let parent = parent_id.map(|parent_id| &self.all[parent_id]);
        let is_list_item = parent.is_some_and(|parent| parent.logical_type() == LogicalType::List);
        let path = match parent {
            Some(list) if is_list_item => format!("{}[]", list.path),
            Some(object) => format!("{}.{}", object.path, spec.name),
            None => spec.name.clone(),
        };
        if let Some(compute) = &spec.compute
            && parent.is_some()
        {
            let error =
                compute.error(format!("`compute` is not supported on the nested field `{path}`"));
            return Err(error.with_help("declare the computed field at the top level of `fields`"));
        }

        let conversion = build_conversion_options(spec, contract)?;
        if self.ids_by_path.insert(path.clone(), id).is_some() {
            let error = spec.span.error(format!("two fields have the path `{path}`"));
            return Err(error.with_help("rename one of them, and list its input name in `aliases`"));
        }
        self.all.push(Field {
            name: spec.name.clone(),
            path,
            parent: parent_id,
            children: Vec::new(),
            subtree_end: id,
            in_list: is_list_item || parent.is_some_and(|parent| parent.in_list),
            names: FieldNames::default(),
            preprocessor: Preprocessor::new(spec, &conversion, &contract.read.null_values)?,
            conversion,
            compute: None,
            has_aliases: !spec.aliases.is_empty(),
            sensitive: spec.sensitive || parent.is_some_and(|parent| parent.sensitive),
            json_key: json::quote_string(&spec.name) + ":",
            constraints: spec.constraints.clone(),
        });

        let (children, names) = self.add_fields(&spec.children, Some(id), contract)?;
        let subtree_end = self.all.len();
        let has_sensitive_child = self.any_sensitive(&children);
        let field = &mut self.all[id];
        field.children = children;
        field.names = names;
        field.subtree_end = subtree_end;
        field.sensitive |= has_sensitive_child;
        Ok(id)
    }

    /// Returns every field, in depth-first pre-order.
    pub fn all(&self) -> &[Field] {
        &self.all
    }

    /// Makes the JSON reader index the tokens of each record, for a JSON Schema.
    pub(crate) fn request_token_index(&mut self) {
        Arc::make_mut(&mut self.names).needs_token_index = true;
    }

    /// Returns the top-level fields, in contract order.
    pub fn top_level(&self) -> &[FieldId] {
        &self.top_level
    }

    /// Returns the names and aliases of the top-level fields.
    pub fn names(&self) -> &Arc<FieldNames> {
        &self.names
    }

    pub(crate) fn computed(&self) -> &[FieldId] {
        &self.computed
    }

    /// Iterates over the ancestors of field `id`, starting with its parent.
    pub fn ancestors(&self, id: FieldId) -> impl Iterator<Item = FieldId> {
        std::iter::successors(self[id].parent, |id| self[*id].parent)
    }

    /// Returns whether any of the fields `ids` is sensitive.
    pub fn any_sensitive(&self, ids: &[FieldId]) -> bool {
        ids.iter().any(|id| self[*id].sensitive)
    }

    /// Returns whether the contract has a sensitive field.
    pub fn has_sensitive(&self) -> bool {
        self.any_sensitive(&self.top_level)
    }

    /// Returns the field with exactly this `path`.
    pub fn find_by_path(&self, path: &str) -> Option<FieldId> {
        self.ids_by_path.get(path).copied()
    }

    /// Returns the field at `path`, in which `[]` may be omitted. An error points into `span`.
    pub fn resolve_path(&self, path: &str, span: &SourceSpan) -> Result<FieldId, ContractError> {
        let find_without_brackets =
            || self.all.iter().position(|field| field.path.replace("[]", "") == path);
        if let Some(id) = self.find_by_path(path).or_else(find_without_brackets) {
            return Ok(id);
        }

        let remedy = format!("if `{path}` is in the input, declare it under `fields`");
        let declared_paths = self.all.iter().map(|field| field.path.as_str());
        let help = match find_closest_match(path, declared_paths.clone()) {
            Some(similar) => format!("did you mean `{similar}`? Otherwise, {remedy}"),
            None => format!("{remedy} (declared: {})", format_list(declared_paths)),
        };
        Err(span.narrow_to_word(path).error(format!("unknown field `{path}`")).with_help(help))
    }

    /// Returns the Arrow type of field `id`. An object or list with no declared children is stored as text.
    pub fn data_type(&self, id: FieldId) -> DataType {
        let to_arrow_field =
            |id: &FieldId| ArrowField::new(&self[*id].name, self.data_type(*id), true);
        match (self[id].logical_type(), self[id].children.as_slice()) {
            (LogicalType::List, [item]) => DataType::new_list(self.data_type(*item), true),
            (LogicalType::Object, members @ [_, ..]) => {
                DataType::Struct(members.iter().map(to_arrow_field).collect())
            }
            _ => self[id].conversion.data_type(),
        }
    }
}

fn build_conversion_options(
    spec: &FieldSpec,
    contract: &Contract,
) -> Result<ConversionOptions, ContractError> {
    let format_nodes = spec.datetime_formats.as_ref().map_or(&[][..], Node::items);
    let datetime_formats = format_nodes
        .iter()
        .map(|node| parse_datetime_format(node, spec.logical_type))
        .collect::<Result<_, _>>()?;
    Ok(ConversionOptions {
        logical_type: spec.logical_type,
        coerce: contract.coerce,
        separators: contract.read.separators,
        round: spec.round,
        datetime_formats,
        zone: contract.zone.clone(),
    })
}

/// Parses a strftime pattern, and verifies on a sample that it round-trips a complete `logical_type` value.
fn parse_datetime_format(node: &Node, logical_type: LogicalType) -> Result<String, ContractError> {
    let format = node.text()?;
    let sample = date(2024, 11, 23).at(17, 45, 0, 0).to_zoned_datetime(TimeZone::UTC);
    let is_time_only = logical_type == LogicalType::Time;
    if let Ok(formatted) = sample.and_then(|sample| strtime::format(format, &sample))
        && formatted != format
        && temporal::reformat_as_iso(format, &formatted, is_time_only, &mut String::new()).is_ok()
    {
        return Ok(format.to_owned());
    }

    let error =
        node.error(format!("the `format` `{format}` does not describe a complete {logical_type}"));
    Err(error
        .with_help("write it with strftime codes, such as \"%d/%m/%Y\" or \"%Y%m%d %H:%M:%S\""))
}
