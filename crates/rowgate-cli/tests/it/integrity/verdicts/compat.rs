//! `compat` compares each schema together with the files that it refers to.

use crate::harness::TestDirectory;

const ROOT_SCHEMA: &str = r#"{"properties": {"a": {"$ref": "a.json"}, "b": {"$ref": "b.json"}}}"#;
const CONTRACT: &str = "schema: s.json\nfields: {a: {}}";

/// Two identical copies of a contract and its schemas, under `old/` and `new/`.
fn create_versions(contract: &str) -> TestDirectory {
    let directory = TestDirectory::new();

    for version in ["old", "new"] {
        directory.write_file(&format!("{version}/c.yaml"), contract);
        directory.write_file(&format!("{version}/s.json"), ROOT_SCHEMA);
        directory.write_file(&format!("{version}/a.json"), r#"{"maximum": 100, "minimum": 0}"#);
        directory.write_file(&format!("{version}/b.json"), r#"{"const": "New York"}"#);
    }

    directory.run("compat old/c.yaml new/c.yaml").assert_exit(0, "");
    directory
}

#[test]
fn tightened_reference_breaks_beside_a_field_named_schema_version() {
    let directory = create_versions(CONTRACT);
    directory.write_file(
        "new/c.yaml",
        "schema: s.json\nfields: {a: {}, schema_version: {optional: true}}",
    );
    directory.run("compat old/c.yaml new/c.yaml").assert_exit(0, "schema_version");
    directory.write_file("new/a.json", r#"{"maximum": 5, "minimum": 0}"#);
    directory.run("compat old/c.yaml new/c.yaml").assert_exit(1, "");
}

#[test]
fn spaces_count_only_inside_strings_of_a_referenced_schema() {
    let directory = create_versions("fields: {address: {schema: s.json}}");
    directory.write_file("new/a.json", "{\n  \"minimum\":0,\n  \"maximum\":100\n}");
    directory.run("compat old/c.yaml new/c.yaml").assert_exit(0, "");
    directory.write_file("new/b.json", r#"{"const": "NewYork"}"#);
    directory.run("compat old/c.yaml new/c.yaml").assert_exit(1, "address.schema");
}

#[test]
fn swapped_references_break() {
    let directory = create_versions(CONTRACT);
    directory.write_file("new/a.json", directory.read_file("old/b.json"));
    directory.write_file("new/b.json", directory.read_file("old/a.json"));
    directory.run("compat old/c.yaml new/c.yaml").assert_exit(1, "");
}

#[test]
fn spaces_count_inside_quoted_sql_names() {
    let fields = "fields: {a b: int, a  b: int}";
    let directory = TestDirectory::with_files(&[
        ("old.yaml", &format!("{fields}\nrules: [{{check: '\"a b\" > 0'}}]")),
        ("new.yaml", &format!("{fields}\nrules: [{{check: '\"a  b\" > 0'}}]")),
    ]);
    directory.run("compat old.yaml new.yaml").assert_exit(1, "is a new error rule");
}
