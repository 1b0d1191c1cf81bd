//! Canonical JSON for an object or a list whose contents the contract declares, so that nested
//! values are compared by their declared types, as columns are.

use rowgate_core::{
    FieldId, Plan,
    contract::FieldSpec,
    json,
    json::Lexer,
    types::{LogicalType, Tag, Value},
};

use super::{Codec, ColumnProfile, Datum};

pub enum NestedCodec {
    /// For each declared member: its name followed by its aliases, and its codec.
    Object(Vec<(Vec<String>, Codec)>),
    List(Box<Codec>),
}

impl NestedCodec {
    /// Returns `None` if `spec`, which is the field `id` of `plan`, declares no contents.
    pub fn new(plan: &Plan, id: FieldId, spec: &FieldSpec) -> Option<Self> {
        let contract = &plan.contract;
        let profile = ColumnProfile { is_json: true, ..ColumnProfile::default() };
        let build_codec = |(child_id, child): (&FieldId, &FieldSpec)| {
            let null_values = [&contract.read.null_values[..], &child.null_values].concat();
            let field = (&plan.fields[*child_id].conversion, null_values.as_slice());
            Codec::new(profile, profile, contract, Some(field))
                .with_nested_codec(Self::new(plan, *child_id, child))
        };
        let mut codecs = plan.fields[id].children.iter().zip(&spec.children).map(build_codec);
        match spec.logical_type {
            LogicalType::List => codecs.next().map(Box::new).map(Self::List),
            LogicalType::Object if !spec.children.is_empty() => {
                let list_names = |child: &FieldSpec| {
                    [std::slice::from_ref(&child.name), &child.aliases].concat()
                };
                Some(Self::Object(spec.children.iter().map(list_names).zip(codecs).collect()))
            }
            _ => None,
        }
    }

    /// Like [`json::write_canonical`], except that a declared member that is null is omitted.
    pub fn write_canonical(&self, out: &mut Vec<u8>, value: Value<'_>) {
        let mut elements = Vec::new();
        let brackets = match (self, value.tag) {
            (Self::List(codec), Tag::List) => {
                let mut lexer = Lexer::new(value.text);
                let mut items = Vec::new();
                lexer
                    .read_items(0..value.text.len(), &mut items)
                    .expect("cells contain valid JSON");
                for item in items {
                    let item = encode_value(codec, lexer.scratch.get_value(item, value.text));
                    elements.push(item.unwrap_or_else(|| b"null".to_vec()));
                }
                b"[]"
            }
            (Self::Object(members), Tag::Object) => {
                let add_member = |name: &str, value: Value<'_>| {
                    elements.extend(encode_member(members, name, value));
                };
                json::for_each_member(value.text, add_member).expect("cells contain valid JSON");
                elements.sort_unstable();
                elements.dedup();
                b"{}"
            }
            _ => return json::write_canonical(out, value),
        };
        out.push(brackets[0]);
        out.extend(elements.join(&b','));
        out.push(brackets[1]);
    }
}

fn encode_member(
    members: &[(Vec<String>, Codec)],
    name: &str,
    value: Value<'_>,
) -> Option<Vec<u8>> {
    let declared =
        members.iter().find(|(names, _)| names.iter().any(|candidate| candidate == name));
    let mut member = json::quote_string(declared.map_or(name, |(names, _)| &names[0])).into_bytes();
    member.push(b':');
    match declared {
        Some((_, codec)) => member.extend(encode_value(codec, value)?),
        None => json::write_canonical(&mut member, value),
    }
    Some(member)
}

/// Returns `None` for null.
fn encode_value(codec: &Codec, value: Value<'_>) -> Option<Vec<u8>> {
    let mut buffer = Vec::new();
    let datum = codec.decode_value(value, &mut buffer);
    if datum == Datum::Null {
        return None;
    }
    let mut text = String::new();
    let mut encoded = Vec::new();
    json::write_value(&mut encoded, Value::new(datum.write_text(&mut text), &text));
    Some(encoded)
}
