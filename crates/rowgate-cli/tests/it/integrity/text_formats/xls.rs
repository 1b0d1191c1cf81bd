//! The xls format follows the rules of xlsx.

use std::io::{Cursor, Write};

use super::split_records;
use crate::harness::TestDirectory;

fn encode_record(record_type: u16, parts: &[&[u8]]) -> Vec<u8> {
    let data = parts.concat();
    [&record_type.to_le_bytes()[..], &(data.len() as u16).to_le_bytes(), &data].concat()
}

/// A BIFF8 workbook with one column `v`. Its second style has the number format `00000`.
fn build_workbook(numbers: &[(f64, u16)]) -> Vec<u8> {
    let start = |kind: u8| encode_record(0x0809, &[&[0, 6, kind, 0], &[0; 12]]);
    let end = encode_record(0x000a, &[]);
    let encode_style = |format_id: u8| encode_record(0x00e0, &[&[0, 0, format_id, 0], &[0; 16]]);
    let encode_globals = |sheet_offset: usize| {
        let format = encode_record(0x041e, &[&[164, 0, 5, 0, 0], b"00000"]);
        let sheet =
            encode_record(0x0085, &[&(sheet_offset as u32).to_le_bytes(), &[0, 0, 1, 0], b"S"]);
        [start(0x05), format, encode_style(0), encode_style(164), sheet, end.clone()].concat()
    };

    let mut stream = encode_globals(encode_globals(0).len());
    stream.extend(start(0x10));
    stream.extend(encode_record(0x0204, &[&[0; 6], &[1, 0, 0], b"v"]));

    for ((number, style), row) in numbers.iter().zip(1u16..) {
        let position = [row.to_le_bytes(), [0, 0], style.to_le_bytes()];
        stream.extend(encode_record(0x0203, &[position.as_flattened(), &number.to_le_bytes()]));
    }

    stream.extend(end);

    let mut container = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    container.create_stream("Workbook").unwrap().write_all(&stream).unwrap();
    container.into_inner().into_inner()
}

#[test]
fn numbers_are_padded_rounded_or_refused() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: string}")]);
    let numbers = [(2134.0, 1), (2134.0, 0), (1.1 * 3.0, 0), (1.234_567_890_123_456_8e18, 0)];
    directory.write_file("in.xls", build_workbook(&numbers));
    let (clean, reasons) = split_records(&directory, "in.xls");
    assert_eq!(clean, "{\"v\":\"02134\"}\n{\"v\":\"2134\"}\n{\"v\":\"3.3\"}\n");
    assert!(reasons.len() == 1 && reasons[0].contains("lost digits"), "{reasons:?}");
}
