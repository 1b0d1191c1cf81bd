//! Spreadsheets with titles, mixed cell types and several sheets.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use crate::harness::{Job, parse_json_lines};

fn build_workbook() -> Vec<u8> {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("About").unwrap().write(0, 0, "Stock").unwrap();

    let sheet = workbook.add_worksheet().set_name("Stock").unwrap();
    sheet.write(0, 1, "March").unwrap().write_row(2, 1, ["SKU ", "qty", "day", "note"]).unwrap();
    sheet.write(3, 1, "007").unwrap().write(3, 2, 1.5).unwrap().write(3, 4, true).unwrap();
    sheet
        .write_with_format(
            3,
            3,
            ExcelDateTime::from_ymd(2025, 3, 4).unwrap(),
            &Format::new().set_num_format("dd/mm/yyyy"),
        )
        .unwrap();
    sheet
        .write(5, 1, 42)
        .unwrap()
        .write(5, 2, " 2,5")
        .unwrap()
        .write(5, 3, "05.03.2025")
        .unwrap()
        .write(5, 7, "aside")
        .unwrap();
    sheet.write(6, 1, "x").unwrap().write(6, 2, "many").unwrap();
    workbook.save_to_buffer().unwrap()
}

const CONTRACT: &str = "read: {decimal: ','}\nfields: {sku: string, qty: float, day: {type: date, format: '%d.%m.%Y'}}";

#[test]
fn typed_cells_and_text_cells_convert_equally() {
    let output = Job::new(CONTRACT, "in.xlsx#stock", build_workbook(), "jsonl").run();
    let expected = r#"{"sku":"007","qty":1.5,"day":"2025-03-04","note":true}
{"sku":"42","qty":2.5,"day":"2025-03-05","note":null,"column_8":"aside"}
"#;
    assert_eq!(output.clean.as_str(), expected);
    assert_eq!(output.result.records.blank, 1);
    assert_eq!(parse_json_lines(&output.violations)[0]["line"], 7);
    assert!(output.result.notes[0].ends_with("skipped 1 row above the header in row 3"));
}

#[test]
fn formula_gives_its_stored_result() {
    let mut workbook = Workbook::new();
    workbook
        .add_worksheet()
        .write(0, 0, "n")
        .unwrap()
        .write(1, 0, Formula::new("=1+1").set_result("2"))
        .unwrap();
    assert_eq!(
        Job::new("fields: {n: int}", "in.xlsx", workbook.save_to_buffer().unwrap(), "csv")
            .run()
            .clean,
        "n\n2\n"
    );
}

#[test]
fn first_sheet_is_read_unless_one_is_selected() {
    assert!(
        Job::new(CONTRACT, "in.xlsx", build_workbook(), "jsonl").run().result.notes[0]
            .ends_with("one of: About, Stock")
    );
    assert!(
        Job::new(CONTRACT, "in.xlsx#Orders", build_workbook(), "jsonl")
            .expect_error()
            .contains("sheet `Orders` does not exist (found: About, Stock)")
    );
}
