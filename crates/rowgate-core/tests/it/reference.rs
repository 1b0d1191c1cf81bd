//! The generated editor schema and reference page.

use std::{fs, path::Path};

use rowgate_core::{
    SourceFile,
    contract::Node,
    reference::{build_contract_schema, render_reference_page},
};

use crate::host::compile_contract;

/// Returns each key of the reference page with its example contract.
pub fn list_examples() -> Vec<(String, String)> {
    let page = render_reference_page();
    let parse_entry = |entry: &str| {
        let (key, body) = entry.split_once('`')?;
        let (example, _) = body.split_once("```yaml\n")?.1.split_once("```")?;
        Some((key.to_owned(), example.to_owned()))
    };
    page.split("### `").skip(1).map(|entry| parse_entry(entry).expect(entry)).collect()
}

#[test]
fn generated_files_are_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (path, expected) in [
        ("schemas/contract.json", format!("{:#}\n", build_contract_schema())),
        ("docs/reference.md", render_reference_page()),
    ] {
        if std::env::var_os("ROWGATE_UPDATE_GENERATED").is_some() {
            fs::write(root.join(path), &expected).unwrap();
        }
        assert!(
            fs::read_to_string(root.join(path)).is_ok_and(|actual| actual == expected),
            "{path} is out of date; run this test with ROWGATE_UPDATE_GENERATED=1"
        );
    }
}

#[test]
fn every_example_uses_its_key_compiles_and_matches_the_editor_schema() {
    let schema = jsonschema::validator_for(&build_contract_schema()).unwrap();
    let examples = list_examples();
    assert!(examples.len() >= 70, "found only {} examples", examples.len());

    for (key, example) in examples {
        assert!(example.contains(&format!("{key}:")), "`{key}` is not in its example:\n{example}");
        compile_contract(&example);

        let file = SourceFile { name: key.clone(), text: example };
        let document = Node::parse(file).unwrap().to_value();
        assert_eq!(
            schema.validate(&document).map_err(|error| error.to_string()),
            Ok(()),
            "`{key}`"
        );
    }
}
