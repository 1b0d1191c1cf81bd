//! XML records, and XSD.

use proptest::{collection::vec, prelude::*, sample::select};
use rowgate::result::Status;
use serde_json::json;

use crate::harness::{Coverage, Job, build_proptest_config, parse_json_lines, run_check};

#[test]
fn attributes_and_child_elements_become_fields() {
    let data = r#"<x:feed xmlns:x="urn:x" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><!-- note -->
  <x:p id="1"><tag>a</tag><amt ccy="EUR">1.5</amt><tag>b &lt;&#xe9;</tag><none i:nil="true"/></x:p>
  <group><x:p id="2"><tag>c</tag><amt>2</amt></x:p></group></x:feed>"#;
    let contract =
        "fields: {id: int, tag: {items: string}, amt: {fields: {_text: float}}}\ncoerce: false";
    let expected = [
        json!({"id": 1, "tag": ["a", "b <é"], "amt": {"_text": 1.5, "ccy": "EUR"}, "none": null}),
        json!({"id": 2, "tag": ["c"], "amt": {"_text": 2}}),
    ];

    for chunk_bytes in [1, 9999] {
        assert_eq!(
            parse_json_lines(
                &Job::new(contract, "in.xml#p", data, "jsonl")
                    .with_chunking(chunk_bytes, 2)
                    .run()
                    .clean
            ),
            expected
        );
    }

    assert!(
        run_check(contract, "in.xml#item", data).result.notes[0]
            .contains("no element `item` (found: feed, p, id, tag")
    );
}

#[test]
fn internal_entities_are_expanded() {
    let data = "<!DOCTYPE p [<!ENTITY a 'R&amp;D'><!ENTITY b \"&a; dept\">]><p t='&a;\n&#10;'><s>&b;</s></p>";
    assert_eq!(
        parse_json_lines(&run_check("name: any", "in.xml", data).clean),
        [json!({"t": "R&D \n", "s": "R&D dept"})]
    );
}

#[test]
fn declared_encoding_is_decoded() {
    let text = "<?xml version='1.0' encoding='NAME'?>\r\n<p><s>é</s></p>";
    let latin1 = text.replace("NAME", "ISO-8859-1").chars().map(|c| c as u8).collect::<Vec<_>>();
    let utf16 = format!("\u{feff}{}", text.replace("NAME", "UTF-16"))
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();

    for data in [latin1, utf16] {
        assert_eq!(run_check("fields: {s: string}", "in.xml", data).clean, "{\"s\":\"é\"}\n");
    }
}

#[test]
fn malformed_xml_is_an_error() {
    let levels: String = (1..30).map(|n| format!("<!ENTITY e{n} '&e{0};&e{0};'>", n - 1)).collect();
    let entity_bomb = &format!("\n<!DOCTYPE r [<!ENTITY e0 'ha'>{levels}]><r><p>&e29;</p></r>");
    let external = "<!DOCTYPE r [<!ENTITY a SYSTEM 'contract.yaml'>]>\n<r><p>&a;</p></r>";

    for data in [
        "<r>\n<p>1</p>",
        "<r>\n<p>1</q></r>",
        "<r/>\n<r/>",
        "<r>\n<p a='1' a='2'/></r>",
        "<r>\n<1p/></r>",
        "<r>\n<x:p/></r>",
        "<r>\n\u{1}</r>",
        "<r>\n&#1;</r>",
        "<r/>\ntext",
        entity_bomb,
        external,
    ] {
        let error = Job::new("name: any", "in.xml#p", data, "jsonl").expect_error();
        assert!(error.starts_with("in.xml:2: invalid or unsupported XML"), "{data}: {error}");
    }
}

fn create_feed_job(data: &str) -> Job {
    let job = Job::new("schema: xsd/feed.xsd", "in.xml#p", data, "jsonl");
    let build_schema = |namespace: &str, body: &str| {
        format!(
            r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" {namespace}>{body}</xs:schema>"#
        )
    };
    job.write_file("xsd/feed.xsd", build_schema("", r#"<xs:include schemaLocation="parts/p.xsd"/><xs:element name="feed"><xs:complexType><xs:sequence>
        <xs:element name="count" type="xs:int"/><xs:element name="p" type="P" maxOccurs="unbounded"/></xs:sequence></xs:complexType></xs:element>"#));
    job.write_file("xsd/parts/p.xsd", build_schema("", r#"<xs:import namespace="urn:t" schemaLocation="t.xsd"/>
        <xs:complexType name="P"><xs:sequence><xs:element name="n" type="t:N"/></xs:sequence><xs:attribute name="id" use="required"/></xs:complexType>"#));
    job.write_file(
        "xsd/parts/t.xsd",
        build_schema(
            r#"targetNamespace="urn:t""#,
            r#"<xs:simpleType name="N"><xs:restriction base="xs:byte"/></xs:simpleType>"#,
        ),
    );
    job
}

#[test]
fn xsd_error_rejects_the_enclosing_record() {
    let output = create_feed_job(
        "<feed><count>2</count>\r\n<p id='a'><n>1</n></p>\r\n<p>\r\n<n>\r\n300</n></p></feed>",
    )
    .run();
    let lines: Vec<_> = parse_json_lines(&output.violations)
        .iter()
        .map(|row| json!([row["record"], row["line"]]))
        .collect();
    assert_eq!(lines, vec![json!([2, 3]), json!([2, 4])]);
    assert_eq!(output.result.status, Status::Passed);
    assert_eq!(output.clean, "{\"id\":\"a\",\"n\":\"1\"}\n");
}

#[test]
fn error_outside_every_record_fails_the_run() {
    let output = create_feed_job("<feed>\n<count>one</count><p id='a'><n>1</n></p></feed>").run();
    assert_eq!(output.result.status, Status::Failed);
    assert_eq!(output.result.records.valid, 1);
    assert_eq!(parse_json_lines(&output.violations)[0]["line"], 2);
    assert_eq!(create_feed_job("<other><p/></other>").run().result.status, Status::Failed);
}

#[test]
fn patterns_follow_xsd_regex_semantics() {
    for (pattern, valid, invalid) in [
        ("ab|cd", "cd", "abx"),
        ("[a-z-[aeiou]]+", "xyz", "xaz"),
        ("[^a-c-[x]]", "y", "x"),
        (r"\p{IsBasicLatin}+\P{IsGreek}", "a~é", "aα"),
        ("^a$", "^a$", "a"),
        (r"\i\c*", "é-1", "1a"),
        (r"a\sb", "a b", "a\u{a0}b"),
        (r"[\w&amp;&amp;-]+", "é&amp;-$", "_"),
    ] {
        let xsd = format!(
            r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="p"><simpleType><restriction base="string"><pattern value="{pattern}"/></restriction></simpleType></element></schema>"#
        );
        let list_reasons = |text| {
            run_check(&json!({"schema": xsd}).to_string(), "in.xml", format!("<p>{text}</p>"))
                .list_reasons()
        };
        assert!(list_reasons(valid).is_empty(), "{pattern}");
        assert!(
            list_reasons(invalid)[0].contains(&pattern.replace("&amp;", "&")),
            "{pattern}: {:?}",
            list_reasons(invalid)
        );
    }
}

#[test]
fn xsd_is_refused_for_non_xml_input_or_a_missing_import() {
    let mut job = create_feed_job("<feed/>");
    job.write_file("in.csv", "n\n1\n");
    job.check.inputs = vec![job.resolve_location("in.csv")];
    assert!(job.expect_error().contains("only check XML"));
    std::fs::remove_file(job.resolve_path("xsd/parts/t.xsd")).unwrap();
    assert!(job.expect_error().contains("invalid or unsupported XSD"));
}

/// Builds a contract whose XSD has one child element of `p/in` for each kind of declaration.
/// `spare_definition` is the content of an unused element.
fn build_varied_contract(spare_definition: &str) -> String {
    let xsd = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" targetNamespace="urn:t">
    <element name="feed"><complexType><sequence><element name="p" maxOccurs="30"><complexType><sequence><element name="in" type="t:In"/></sequence></complexType></element></sequence></complexType></element>
    <complexType name="In"><choice minOccurs="0" maxOccurs="2">
      <element name="string" type="string"/><element name="byte" type="byte" nillable="true"/><element name="fixed" type="int" fixed="1"/>
      <element name="default" type="int" default="1"/><element name="id" type="t:Id"/><element name="ref" type="IDREF"/><element name="refs" type="IDREFS"/>
      <element name="name" type="QName"/><element name="union" type="t:Either"/><element name="any"/><element name="empty"><complexType/></element>
      <element name="mixed" fixed="1"><complexType mixed="true"/></element>
      <element name="with"><complexType><simpleContent><extension base="byte"><attribute name="byte" type="byte"/><attribute name="fixed" fixed="1"/><attribute name="id" type="t:Id"/>
        <attribute name="union" type="t:Either"/><attribute name="any"/><attribute ref="t:global"/><attribute ref="t:used" fixed="1"/><attributeGroup ref="t:Group"/></extension></simpleContent></complexType></element>
    </choice></complexType>
    <simpleType name="Id"><restriction base="ID"/></simpleType><simpleType name="Either"><union memberTypes="byte ID"/></simpleType>
    <attribute name="global" fixed="1"/><attribute name="used"/><attributeGroup name="Group"><attribute name="grouped" fixed="1"/></attributeGroup>
    <element name="spare">SPARE</element></schema>"#;
    json!({"schema": xsd.replace("SPARE", spare_definition)}).to_string()
}

fn wrap_in_feed(contents: impl Iterator<Item = String>) -> String {
    let records: String = contents.map(|content| format!("<p><in>{content}</in></p>\n")).collect();
    format!(
        "<t:feed xmlns:t='urn:t' xmlns:i='http://www.w3.org/2001/XMLSchema-instance'>\n{records}</t:feed>"
    )
}

#[test]
fn no_break_space_is_text() {
    let data = wrap_in_feed(
        ["\u{a0}", "<empty>\u{a0}</empty>", "<string>\u{a0}</string>"]
            .map(String::from)
            .into_iter(),
    );
    let records = run_check(&build_varied_contract(""), "in.xml#p", data).result.records;
    assert_eq!(records.valid, 1);
    assert_eq!(records.invalid, 2);
}

#[test]
fn nil_element_cannot_contain_whitespace() {
    let xsd = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="p" nillable="true"><complexType><sequence><element name="a"/></sequence></complexType></element></schema>"#;

    for (content, valid) in [("", 1), (" ", 0)] {
        let data = format!(
            "<p xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:nil='true'>{content}</p>"
        );
        assert_eq!(
            run_check(&json!({"schema": xsd}).to_string(), "in.xml", data).result.records.valid,
            valid
        );
    }
}

#[test]
fn shape_cache_matches_full_validation() {
    // An identity constraint, even on an unused element, disables the cache of validated shapes.
    let uncached_contract = build_varied_contract(
        r#"<unique name="u"><selector xpath="a"/><field xpath="b"/></unique>"#,
    );
    let elements = "string byte fixed default id ref refs name union any empty mixed other"
        .split(' ')
        .map(|name| format!("<{name}>VALUE</{name}>"));
    let attributes = "byte fixed id union any t:global t:used grouped other"
        .split(' ')
        .map(|name| format!("<with {name}='VALUE'>1</with>"));
    let others = [
        "VALUE",
        "<with>VALUE</with>",
        "<byte i:nil='true'>VALUE</byte>",
        "<any><b>VALUE</b></any>",
        "<byte>1</byte>VALUE",
    ];
    let shapes: Vec<_> = elements.chain(attributes).chain(others.map(String::from)).collect();
    let values = vec![
        "1", "1", "1", "01", " 2 ", "300", "a", "a", "b", "a b", "t:a", "u:a", "", " ", "\u{a0}",
    ];
    let records = vec((0..2usize, 1..4usize, select(values)), 20..40);
    let runs_with_valid_records = Coverage::default();

    proptest!(build_proptest_config(200), |(
        shape_pair in [select(shapes.clone()), select(shapes)],
        records in records,
        chunk_bytes in select(vec![300, 99_999]),
    )| {
        let data = wrap_in_feed(records.iter().map(|(shape_index, repeat_class, value)| {
            let repeat_count = if *repeat_class == 3 { 3 } else { 1 };
            shape_pair[*shape_index].replace("VALUE", value).repeat(repeat_count)
        }));
        let run_job = |contract: &str| Job::new(contract, "in.xml#p", &data, "jsonl").with_chunking(chunk_bytes, 2).run();

        let expected = run_job(&uncached_contract);
        let actual = run_job(&build_varied_contract(""));
        runs_with_valid_records.record_case(expected.result.records.valid > 1);
        prop_assert_eq!(actual.violations, expected.violations);
        prop_assert_eq!(actual.clean, expected.clean);
    });
    runs_with_valid_records.assert_percent(50..=100);
}
