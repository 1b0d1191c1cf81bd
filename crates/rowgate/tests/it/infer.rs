//! `infer`: the contract that it writes, which its input must pass.

use std::num::NonZeroUsize;

use proptest::{prelude::*, test_runner::RngSeed};
use rowgate::{Check, Infer, InferResult, Loader, Location, MemoryLimit, result::Status};

/// Infers a contract from `data`, and asserts that `data` passes it.
fn infer_and_verify(
    name: &str,
    data: &str,
    configure: impl Fn(&mut Infer),
) -> Result<InferResult, rowgate::Error> {
    let directory = tempfile::tempdir().unwrap();
    let [input, contract] = [name, "c.yaml"].map(|name| directory.path().join(name));
    std::fs::write(&input, data).unwrap();

    let mut infer = Infer::new(Location::from_path(input.clone()));
    configure(&mut infer);

    let inferred = infer.run()?;
    std::fs::write(&contract, &inferred.contract).unwrap();

    let plan = Loader::default()
        .contract(contract.to_str().unwrap())
        .unwrap_or_else(|error| panic!("{error}"));
    let result = Check::new(vec![Location::from_path(input)]).run(&plan).unwrap();
    assert!(
        result.status == Status::Passed && result.records.invalid == inferred.unreadable,
        "{}\n{result:#?}",
        inferred.contract
    );
    Ok(inferred)
}

/// Returns the inferred contract line for a column `name` that holds `values`.
fn infer_field_line(name: &str, values: &[&str]) -> String {
    let rows: String =
        values.iter().enumerate().map(|(index, value)| format!("{index},\"{value}\"\n")).collect();
    let contract =
        infer_and_verify("in.csv", &format!("n,{name}\n{rows}"), |_| ()).unwrap().contract;
    contract.lines().last().unwrap().trim().to_owned()
}

#[test]
fn column_gets_a_type_that_fits_every_value() {
    let add_outlier =
        |common: &'static str, outlier: &'static str| [vec![common; 30], vec![outlier]].concat();

    for (name, values, expected) in [
        ("a", vec!["1", "-2", ""], "a: {type: int}  # seen -2 to 1"),
        ("a", vec!["1.50", "2.25", "3"], "{type: \"decimal(18,2)\", required: true}"),
        ("a", vec!["1.5", "2.125", "1e-3"], "{type: float"),
        ("a", vec!["9223372036854775808", "1"], "decimal(38,0)"),
        ("a", add_outlier("12", "007"), "{type: string, required: true}  # a code"),
        ("ship_zip", vec!["90210", "10001"], "{type: string"),
        ("a", add_outlier("12", "many"), "nearly int, but for 1 value (3.2%), such as \"many\""),
        ("a", vec!["1", "NA", "2"], "{type: int, null_values: [NA]}"),
        ("a", vec!["NA", "DE"], "{type: string, required: true}"),
        ("a", vec!["1,234", "12"], "{type: int"),
        ("a", add_outlier("840", "840,356"), "{type: string"),
        ("a", vec!["TRUE", "false"], "{type: bool"),
        ("a", vec!["2026-01-31", "2026-01-31 09:00:00"], "{type: timestamp"),
        ("a", vec!["31/01/2026", "01/02/2026"], "{type: date, format: \"%d/%m/%Y\""),
        (
            "a",
            vec!["1/31/2026 9:05 PM", "1/2/2026"],
            "format: [\"%m/%d/%Y\", \"%m/%d/%Y %I:%M %p\"]",
        ),
        (
            "a",
            vec!["01/02/2026", "03/04/2026"],
            "{type: string, required: true}  # dates, but no day over 12",
        ),
        ("a", vec!["a@b.org", "c@d.org", "e@f.org"], "format: email"),
        ("a", ["new", "${paid}"].repeat(60), "one_of: [\"$${paid}\", new]"),
        ("a", [vec!["new"; 120], vec!["once"]].concat(), "{type: string, required: true}"),
        ("Unit Price ($)", vec!["x"], "unit_price: {type: string, aliases: [\"Unit Price ($)\"]"),
        ("null", vec!["x"], "null_: {"),
        ("order_id", vec!["5", "6"], "unique: true"),
        ("order_id", vec!["5", "6", "5"], "{type: int, required: true}"),
    ] {
        let line = infer_field_line(name, &values);
        assert!(line.contains(expected), "{values:?}: {line}");
    }
}

#[test]
fn nested_records_get_nested_fields_and_a_map_gets_none() {
    let format_record = |n| {
        format!(r#"{{"zip":"{n}","box":{{"lines":[{{"sku":1}}]}},"by_day":{{"d{n}":1}}}}"#) + "\n"
    };
    let contract =
        infer_and_verify("in.jsonl", &(100..600).map(format_record).collect::<String>(), |_| ())
            .unwrap()
            .contract;

    for expected in [
        "zip: {type: string",
        "          fields:\n            sku: {type: int",
        "by_day: {type: object, required: true}",
    ] {
        assert!(contract.contains(expected), "{contract}");
    }
}

#[test]
fn uniqueness_over_the_memory_limit_is_only_a_comment() {
    let rows: String = (0..50_000).map(|n| format!("k{n}\n")).collect();
    let limit_memory = |infer: &mut Infer| infer.resources.memory = Some(MemoryLimit(1 << 20));
    let contract =
        infer_and_verify("in.csv", &format!("id\n{rows}"), limit_memory).unwrap().contract;
    assert!(contract.contains("may be unique") && !contract.contains("unique: true"), "{contract}");
}

#[test]
fn profile_counts_are_exact_at_low_cardinality_and_estimated_at_high() {
    let rows: String =
        (0..30_000).map(|n| format!("{n},{}\n", ["a", "a", "b", ""][n % 4])).collect();
    let profile = infer_and_verify("in.csv", &format!("n,k\n{rows}"), |infer| infer.profile = true)
        .unwrap()
        .profile;
    assert!(profile[0].is_estimate && profile[0].distinct.unwrap().abs_diff(30_000) < 1_000);
    assert_eq!(profile[1].nulls, 7_500);
    assert_eq!(profile[1].distinct, Some(2));
    assert_eq!(profile[1].commonest[0], ("a".to_owned(), 15_000));
}

#[test]
fn mostly_unreadable_file_is_refused_with_a_skip_rows_hint() {
    let data = "Monthly report\na,b\n1,2\n3,4\n";
    assert!(
        infer_and_verify("in.csv", data, |_| ()).unwrap_err().to_string().contains("skip_rows")
    );

    let padded = "Monthly report,,\n,,\na,b,c\n1,2,3\n";
    assert!(
        infer_and_verify("in.csv", padded, |_| ()).unwrap_err().to_string().contains("skip_rows")
    );

    let skip_first_row =
        |infer: &mut Infer| _ = infer.read.insert("skip_rows".to_owned(), "1".to_owned());
    assert_eq!(infer_and_verify("in.csv", data, skip_first_row).unwrap().records, 2);
}

#[test]
fn period_is_a_thousands_separator_if_another_column_has_decimal_commas() {
    let infer_text = |data| infer_and_verify("in.csv", data, |_| ()).unwrap().contract;
    let unambiguous = infer_text("amount;qty\n1.234,50;3\n20,25;1.200\n7,75;5\n");
    assert!(
        unambiguous.contains("decimal: \",\"")
            && unambiguous.contains("qty: {type: int, required: true}  # seen 3 to 1.200"),
        "{unambiguous}"
    );
    assert!(
        infer_text("a;qty\nx;3\ny;1.200\n").contains("could be thousands or decimal separators")
    );
    assert!(!infer_text("a,qty\nx,3\ny,1.200\n").contains("thousands"));
}

#[test]
fn object_with_very_many_keys_is_a_map() {
    let members = (0..20_000).map(|n| format!("\"k{n}\":1")).collect::<Vec<_>>().join(",");
    let nested = infer_and_verify("in.jsonl", &format!("{{\"m\":{{{members}}}}}"), |_| ()).unwrap();
    assert!(nested.contract.ends_with("m: {type: object, required: true}\n"));
    assert!(
        infer_and_verify("in.jsonl", &format!("{{{members}}}"), |_| ())
            .unwrap_err()
            .to_string()
            .contains("too many")
    );
}

const CELLS: &[&str] = &[
    "",
    " ",
    "0",
    "-0",
    "7",
    " 7 ",
    "007",
    "1.50",
    "1.0",
    "1e3",
    "1E400",
    "1e-400",
    "0.0",
    "99999999999999999999",
    "1,234",
    "1.234,5",
    "1.200",
    "NA",
    "-",
    "true",
    "True",
    "yes",
    "2026-01-31",
    "2026-02-30",
    " 2026-01-31",
    "2026-01-31T10:00:00Z",
    "2026-01-31 10:00",
    "10:00:00",
    "31/01/2026",
    "01/02/2026 10:00",
    "a@b.org",
    "é",
    "${x}",
    "$${x}",
    "\u{a0}1",
];
const VALUES: &[&str] = &[
    "null",
    "1",
    "1.5",
    "1e2",
    "true",
    "[]",
    "{}",
    "[1,null]",
    "[\"a\",{}]",
    "{\"a b\":1}",
    "{\"a_b\":\"\"}",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_input_passes_its_own_contract_at_any_chunk_size(
        pools in prop::collection::vec(prop::collection::vec(0..CELLS.len() + VALUES.len(), 1..4), 3),
        is_json: bool,
        delimiter in "[,;]",
    ) {
        let format_cell = |row: usize, column: usize| {
            let value_index = pools[column][row % pools[column].len()];
            match (CELLS.get(value_index), is_json) {
                (Some(text), _) => format!("\"{text}\""),
                (None, true) => VALUES[value_index - CELLS.len()].to_owned(),
                (None, false) => CELLS[value_index % 14].to_owned(),
            }
        };
        let format_record = |row| {
            let [first, second, third] = [0, 1, 2].map(|column| format_cell(row, column));
            if is_json {
                format!("{{\"id\":{first},\"A b\":{second},\"a_b\":{third}}}\n")
            } else {
                [first, second, third, "x\n".to_owned()].join(&delimiter)
            }
        };
        let (name, header) = if is_json { ("in.jsonl", String::new()) } else { ("in.csv", ["id", "A b", "a_b", "z\n"].join(&delimiter)) };
        let data = header + &(0..pools[0].len() * if pools[0][0] % 2 == 0 { 1 } else { 120 }).map(format_record).collect::<String>();
        let [single_chunk, small_chunks] = [None, NonZeroUsize::new(200)].map(|bytes| {
            let contract = infer_and_verify(name, &data, |infer| infer.resources.chunk_bytes = bytes).unwrap().contract;
            contract.lines().skip(1).map(|line| line.split("  #").next().unwrap().to_owned()).collect::<Vec<_>>()
        });
        prop_assert_eq!(single_chunk, small_chunks);
    }
}
