//! Builds the OpenAPI document from the list of routes.

use serde_json::{Map, Value, json};

use super::route::Route;

/// Builds the OpenAPI 3.1 document for `/health` and `routes`.
pub fn build_document(routes: &[Route]) -> Value {
    let mut paths = json!({
        "/health": {
            "get": {
                "summary": "Check that the server can query the store",
                "security": [],
                "responses": {"200": {"description": "The server is healthy"}},
            },
        },
    });
    for route in routes {
        paths[&route.path][route.method.as_str().to_lowercase()] = build_operation(route);
    }

    json!({
        "openapi": "3.1.0",
        "info": {"title": "Rowgate", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": build_schemas(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn build_operation(route: &Route) -> Value {
    let mut operation = json!({
        "summary": route.summary,
        "parameters": build_parameters(route),
        "responses": {
            "2XX": {
                "description": "The request succeeded, whether or not the data passed",
                "content": build_content(route.response_schema),
            },
            "default": {"description": "The request failed", "content": build_content("Error")},
        },
    });
    if let Some(schema_name) = route.request_schema {
        operation["requestBody"] = json!({"content": build_content(schema_name)});
    }
    operation
}

/// Describes the placeholders in the path of `route`, and then its query parameters.
fn build_parameters(route: &Route) -> Vec<Value> {
    let mut parameters = Vec::new();

    let segments = route.path.split('/');
    for name in segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        let schema = match name {
            "part" => json!({"enum": ["report", "clean", "rejects"]}),
            "id" if route.path.contains("runs") => json!({"type": "integer"}),
            _ => json!({"type": "string"}),
        };
        parameters.push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
    }

    for parameter in route.query_parameters {
        parameters.push(json!({
            "name": parameter.name,
            "in": "query",
            "description": parameter.description,
            "schema": {"type": parameter.json_type},
        }));
    }
    parameters
}

fn build_content(schema_name: &str) -> Value {
    let media_type =
        if schema_name == "File" { "application/octet-stream" } else { "application/json" };
    json!({media_type: {"schema": build_reference(schema_name)}})
}

fn build_schemas() -> Value {
    json!({
        "Status": {"enum": ["passed", "failed", "pending", "error", "skipped"]},
        "Error": build_object_schema(&[
            ("status", "string"), ("error", "string"), ("line", "integer?"),
        ]),
        "Counts": build_object_schema(&[
            ("total", "integer"), ("valid", "integer"), ("invalid", "integer"),
        ]),
        "Run": build_object_schema(&[
            ("id", "integer"), ("command", "string"), ("name", "string"), ("status", "Status"),
            ("summary", "string?"), ("started_at", "string"), ("seconds", "number?"),
            ("result", "any"),
        ]),
        "Runs": build_object_schema(&[("runs", "Run[]")]),
        "Subject": build_object_schema(&[("last", "Run"), ("recent", "Status[]")]),
        "Overview": build_object_schema(&[
            ("subjects", "Subject[]"), ("running", "object[]"), ("due", "object[]"),
        ]),
        "Verdict": build_object_schema(&[
            ("status", "Status"), ("records", "Counts"), ("problems", "object[]"),
            ("notes", "string[]"), ("clean", "any[]"), ("rejects", "object[]"),
            ("violations", "object[]"),
        ]),
        "Check": build_object_schema(&[
            ("id", "string"), ("run", "integer?"), ("status", "Status"), ("published", "boolean"),
            ("records", "Counts"), ("rules", "object[]"),
        ]),
        "Document": build_object_schema(&[
            ("id", "string"), ("name", "string"), ("text", "string"), ("definition", "any"),
        ]),
        "Documents": build_type_schema("Document[]"),
        "Outline": build_object_schema(&[
            ("stages", "object[]"), ("problem", "string?"), ("schedule", "string?"),
            ("next", "string?"), ("webhook", "string?"),
        ]),
        "Ran": build_object_schema(&[("run", "integer?"), ("status", "Status")]),
        "Started": build_object_schema(&[("status", "string")]),
        "List": build_type_schema("object[]"),
        "Records": {
            "description": "One record, an array of records, or JSON Lines.",
            "anyOf": [build_type_schema("object"), build_type_schema("any[]")],
        },
        "Definition": {"description": "A definition in JSON or YAML.", "type": "object"},
        "Input": {"description": "Any JSON value, or an empty body."},
        "File": {"type": "string", "contentMediaType": "application/octet-stream"},
    })
}

/// Builds the schema of an object that has at least `members`, given as pairs of a name and a type
/// for [`build_type_schema`].
fn build_object_schema(members: &[(&str, &str)]) -> Value {
    let names: Vec<_> = members.iter().map(|(name, _)| *name).collect();
    let properties: Map<_, _> = members
        .iter()
        .map(|(name, type_name)| ((*name).to_owned(), build_type_schema(type_name)))
        .collect();
    json!({"type": "object", "required": names, "properties": properties})
}

/// Builds the schema of `type_name`: `any`, a JSON type, or the capitalized name of a schema. The
/// suffix `[]` makes it an array, and `?` makes it nullable.
fn build_type_schema(type_name: &str) -> Value {
    if let Some(item_type) = type_name.strip_suffix("[]") {
        json!({"type": "array", "items": build_type_schema(item_type)})
    } else if let Some(inner_type) = type_name.strip_suffix('?') {
        json!({"anyOf": [build_type_schema(inner_type), {"type": "null"}]})
    } else if type_name.starts_with(char::is_uppercase) {
        build_reference(type_name)
    } else if type_name == "any" {
        json!({})
    } else {
        json!({"type": type_name})
    }
}

fn build_reference(schema_name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema_name}")})
}
