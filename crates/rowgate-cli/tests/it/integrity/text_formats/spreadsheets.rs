//! Each xlsx cell type is read exactly, or rejected.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::split_records;
use crate::harness::TestDirectory;

fn write_sheet(contract: &str, fill: impl FnOnce(&mut Worksheet)) -> TestDirectory {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet());

    let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
    directory.write_file("in.xlsx", workbook.save_to_buffer().unwrap());
    directory
}

/// A workbook whose sheet has the header `v`, and then one of these `c` elements in each row.
fn build_raw_workbook(cells: &[&str], shared_strings: impl Iterator<Item = String>) -> Vec<u8> {
    let rows: String = cells.iter().map(|cell| format!("<row>{cell}</row>")).collect();
    let header = r#"<row><c t="inlineStr"><is><t>v</t></is></c></row>"#;
    let parts = [
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="S" id="r1"/></sheets></workbook>"#),
        (
            "xl/_rels/workbook.xml.rels",
            r#"<Relationships><Relationship Id="r1" Target="sheet.xml"/></Relationships>"#,
        ),
        ("xl/sheet.xml", &format!("<worksheet><sheetData>{header}{rows}</sheetData></worksheet>")),
        ("xl/sharedStrings.xml", "<sst>"),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);

    for (name, text) in parts {
        zip.start_file(name, options).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }

    for text in shared_strings {
        write!(zip, "<si><t>{text}</t></si>").unwrap();
    }

    zip.write_all(b"</sst>").unwrap();
    zip.finish().unwrap().into_inner()
}

fn split_stored_numbers(field_type: &str, stored: &[&str]) -> (String, Vec<String>) {
    let cells: Vec<_> = stored.iter().map(|text| format!("<c><v>{text}</v></c>")).collect();
    let cells: Vec<_> = cells.iter().map(String::as_str).collect();
    let directory =
        TestDirectory::with_files(&[("c.yaml", &format!("fields: {{v: {field_type}}}"))]);
    directory.write_file("in.xlsx", build_raw_workbook(&cells, std::iter::empty()));
    split_records(&directory, "in.xlsx")
}

#[test]
fn error_cell_fails_every_reader_of_it() {
    let directory = write_sheet("", |sheet| {
        sheet.write(0, 0, "v").unwrap().write(1, 0, "Ada").unwrap();
        sheet.write(2, 0, Formula::new("=NA()").set_result("#N/A")).unwrap();
    });

    for contract in [
        "fields: {v: {type: string, required: true}}",
        "fields: {v: {required: true}}",
        "schema: {required: [v], properties: {v: {type: string}}}",
    ] {
        directory.write_file("c.yaml", contract);
        let (clean, reasons) = split_records(&directory, "in.xlsx");
        assert_eq!(clean, "{\"v\":\"Ada\"}\n");
        assert!(reasons.len() == 1 && reasons[0].contains("holds an error"), "{reasons:?}");
    }

    directory.write_file("c.yaml", "fields: {v: {type: string, null_values: ['#N/A']}}");
    assert_eq!(directory.read_clean_records("in.xlsx"), "{\"v\":\"Ada\"}\n{\"v\":null}\n");

    directory.write_file("c.yaml", directory.run("infer in.xlsx").assert_exit(0, "#N/A").stdout);
    directory.run_check("in.xlsx", &[]).assert_exit(0, "");
}

#[test]
fn padding_format_applies_to_a_string_field() {
    let directory = write_sheet("fields: {zip: string, ssn: string, n: int}", |sheet| {
        sheet.write_row(0, 0, ["zip", "ssn", "n"]).unwrap();

        for (code, column) in ["00000", "000\\-00\\-0000", "00000"].into_iter().zip(0..) {
            sheet.write_with_format(1, column, 2134, &Format::new().set_num_format(code)).unwrap();
        }
    });
    assert_eq!(
        directory.read_clean_records("in.xlsx"),
        "{\"zip\":\"02134\",\"ssn\":\"000-00-2134\",\"n\":2134}\n"
    );
}

#[test]
fn default_sheet_is_the_first_visible_one() {
    let mut workbook = Workbook::new();
    for (name, id) in [("Old", 1), ("New", 2)] {
        let sheet = workbook.add_worksheet().set_name(name).unwrap();
        sheet.write(0, 0, "id").unwrap().write(1, 0, id).unwrap();
        sheet.set_active(id == 2).set_hidden(id == 1);
    }

    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int}")]);
    directory.write_file("in.xlsx", workbook.save_to_buffer().unwrap());
    assert_eq!(directory.read_clean_records("in.xlsx"), "{\"id\":2}\n");
    assert_eq!(directory.read_clean_records("in.xlsx#Old"), "{\"id\":1}\n");
}

#[test]
fn record_under_a_merged_cell_follows_the_policy() {
    let fields = "fields: {g: string, n: int}";
    let directory = write_sheet(fields, |sheet| {
        sheet.merge_range(0, 0, 0, 1, "Title", &Format::new()).unwrap();
        sheet.write_row(1, 0, ["g", "n"]).unwrap().write_column(2, 1, [1, 2, 3]).unwrap();
        sheet.merge_range(2, 0, 3, 0, "a", &Format::new()).unwrap();
    });
    let first = "{\"g\":\"a\",\"n\":1}\n";
    let last = "{\"g\":null,\"n\":3}\n";
    let (clean, reasons) = split_records(&directory, "in.xlsx");
    assert_eq!(clean, format!("{first}{last}"));
    assert!(reasons.len() == 1 && reasons[0].contains("read.merged_cells"), "{reasons:?}");

    for (policy, value) in [("fill", "\"a\""), ("null", "null")] {
        directory.write_file("c.yaml", format!("{fields}\nread: {{merged_cells: {policy}}}"));
        assert_eq!(
            directory.read_clean_records("in.xlsx"),
            format!("{first}{{\"g\":{value},\"n\":2}}\n{last}")
        );
    }
}

#[test]
fn fraction_has_15_significant_digits() {
    let (clean, reasons) = split_stored_numbers(
        "'decimal(10,2)'",
        &["3.3000000000000003", "7.0000000000000007E-2", "3.301"],
    );
    assert_eq!(clean.as_str(), "{\"v\":3.3}\n{\"v\":0.07}\n");
    assert_eq!(reasons.len(), 1);
}

#[test]
fn integer_has_its_stored_digits_or_fails() {
    let stored = ["1234567890123456789", "4.00638E+12", "1.2345678901234568E+18"];
    let (clean, reasons) = split_stored_numbers("int", &stored);
    assert_eq!(clean, "{\"v\":1234567890123456789}\n{\"v\":4006380000000}\n");
    assert!(reasons.len() == 1 && reasons[0].contains("lost digits"), "{reasons:?}");
    assert_eq!(split_stored_numbers("string", &stored).1.len(), 1);
    assert_eq!(split_stored_numbers("float", &stored).1.len(), 0);
}

#[test]
fn last_record_of_nulls_is_counted_as_blank() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {a: int, b: string}"),
        ("in.jsonl", "{\"a\":1,\"b\":\"x\"}\n{\"a\":null,\"b\":null}\n"),
    ]);
    directory.run_check("in.jsonl", &["--out=out.xlsx"]).assert_exit(0, "");

    let counts = directory.run_check("out.xlsx", &["--json"]).parse_json()["records"].clone();
    assert_eq!(counts["total"].as_u64(), Some(1));
    assert_eq!(counts["blank"].as_u64(), Some(1));
}

#[test]
fn shared_strings_over_the_memory_budget_spill_to_disk() {
    let strings = (0..1_200).map(|index| format!("{index:04}{}", "x".repeat(32_000)));
    let cells = [r#"<c t="s"><v>1199</v></c>"#, r#"<c t="s"><v>0</v></c>"#];
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: string}")]);
    directory.write_file("in.xlsx", build_raw_workbook(&cells, strings));
    assert_eq!(
        directory.read_clean_records("in.xlsx").replace('x', ""),
        "{\"v\":\"1199\"}\n{\"v\":\"0000\"}\n"
    );
    directory.run_check("in.xlsx", &["--temp-dir=missing"]).assert_exit(2, "missing");
}

#[test]
fn out_of_range_shared_string_index_is_an_error() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: string}")]);
    let strings = std::iter::once("only".to_owned());
    directory.write_file("in.xlsx", build_raw_workbook(&[r#"<c t="s"><v>1</v></c>"#], strings));
    directory.run_check("in.xlsx", &[]).assert_exit(2, "corrupt");
}
