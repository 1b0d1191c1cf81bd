//! XSD tests: conflicting redefinitions, memory usage of key constraints, and per-record error limits.

use super::{read_json_lines, run_with_data_limit};
use crate::harness::TestDirectory;

fn build_schema(body: &str) -> String {
    format!(r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">{body}</xs:schema>"#)
}

/// Redefines the attribute group `sizes` of `target`.
fn build_redefine(target: &str, attribute_type: &str) -> String {
    format!(
        r#"<xs:redefine schemaLocation="{target}"><xs:attributeGroup name="sizes">
        <xs:attribute name="size" type="{attribute_type}"/></xs:attributeGroup></xs:redefine>"#
    )
}

#[test]
fn conflicting_redefinitions_are_refused() {
    let base = r#"<xs:attributeGroup name="sizes"><xs:attribute name="size"/></xs:attributeGroup>
        <xs:element name="box"><xs:complexType><xs:attributeGroup ref="sizes"/></xs:complexType></xs:element>"#;
    let conflicting = format!(
        r#"<xs:include schemaLocation="integer.xsd"/>{}"#,
        build_redefine("base.xsd", "xs:string")
    );
    let directory = TestDirectory::with_files(&[
        ("base.xsd", &build_schema(base)),
        ("integer.xsd", &build_schema(&build_redefine("base.xsd", "xs:int"))),
        ("conflicting.xsd", &build_schema(&conflicting)),
        ("chained.xsd", &build_schema(&build_redefine("integer.xsd", "xs:byte"))),
        ("small.xml", r#"<box size="1"/>"#),
        ("text.xml", r#"<box size="large"/>"#),
    ]);
    directory
        .run("check text.xml --schema conflicting.xsd")
        .assert_exit(2, "redefine the attribute group `sizes`");
    directory.run("check text.xml --schema chained.xsd").assert_exit(1, "");
    directory.run("check small.xml --schema chained.xsd").assert_exit(0, "");
}

/// A list of `item` elements with an `id` attribute of `id_type`.
fn build_list_schema(id_type: &str, constraint: &str) -> String {
    build_schema(&format!(
        r#"<xs:element name="list"><xs:complexType><xs:sequence>
        <xs:element name="item" maxOccurs="unbounded"><xs:complexType>
        <xs:attribute name="id" type="{id_type}"/></xs:complexType></xs:element>
        </xs:sequence></xs:complexType>{constraint}</xs:element>"#
    ))
}

fn build_list(item_count: usize) -> String {
    let items: String = (0..item_count).map(|index| format!("<item id=\"k{index}\"/>\n")).collect();
    format!("<list>{items}</list>")
}

#[test]
fn keys_over_the_memory_limit_are_refused() {
    let directory = TestDirectory::with_files(&[("in.xml", &build_list(20_000))]);
    let build_key = |selector: &str| {
        format!(
            r#"<xs:key name="k"><xs:selector xpath="{selector}"/><xs:field xpath="@id"/></xs:key>"#
        )
    };

    for (schema, expected_status) in [
        (build_list_schema("xs:string", &build_key("item")), 2),
        (build_list_schema("xs:string", &build_key(".//*")), 2),
        (build_list_schema("xs:ID", ""), 2),
        (build_list_schema("xs:string", &build_key("other")), 0),
        (build_list_schema("xs:string", ""), 0),
    ] {
        directory.write_file("s.xsd", schema);
        let expected_text = if expected_status == 2 { "exceed half of --memory" } else { "" };
        run_with_data_limit(&directory, "check in.xml#item --schema s.xsd --memory 2MB")
            .assert_exit(expected_status, expected_text);
    }

    directory.write_file("s.xsd", build_list_schema("xs:ID", &build_key("item")));
    run_with_data_limit(&directory, "check in.xml#item --schema s.xsd --memory 256MB")
        .assert_exit(0, "");
}

#[test]
fn xsd_errors_over_the_limit_are_counted() {
    let directory = TestDirectory::with_files(&[
        ("in.xml", &build_list(250)),
        ("s.xsd", &build_list_schema("xs:int", "")),
    ]);
    directory.run("check in.xml --schema s.xsd --violations v.jsonl").assert_exit(1, "");

    let violations = read_json_lines(&directory, "v.jsonl");
    assert_eq!(violations.len(), 101);
    assert_eq!(violations[100]["message"], "150 more errors omitted");

    directory.run("check in.xml#item --schema s.xsd --violations v.jsonl").assert_exit(1, "");
    assert_eq!(read_json_lines(&directory, "v.jsonl").len(), 250);
}
