//! `diff` pairs any number of rows of one key within `--memory`.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::build_limited_command;
use crate::harness::{TestDirectory, run_command};

#[test]
fn hot_key_is_paired_without_holding_its_rows() {
    let padding = "x".repeat(4_000);
    let directory = TestDirectory::new();

    for (name, first_value) in [("left.csv", 0), ("right.csv", 7_500)] {
        let values = first_value..first_value + 8_000;
        let rows: String = values.map(|value| format!("1,{value},{padding}\n")).collect();
        directory.write_file(name, format!("id,value,padding\n{rows}"));
    }

    // The rows take 64 MB, and their differences as much again. Thread stacks count toward the limit too.
    let arguments = "diff left.csv right.csv --key id --memory 4MB --threads 1 --json";
    let result = run_command(&mut build_limited_command(&directory, 176, arguments))
        .assert_exit(1, "")
        .parse_json();
    assert_eq!(result["rows"]["matched"], json!(500));
    assert_eq!(result["rows"]["changed"], json!(7_500));
    assert_eq!(result["duplicate_keys"], json!({"left": 1, "right": 1}));
}

/// Generates CSV rows of a key, a multiple of 0.25 and a label. Most rows have the key 0.
fn generate_rows() -> impl Strategy<Value = String> {
    let key = prop_oneof![8 => Just(0u32), 1 => 1..4u32, 1 => 0..2_000u32];
    prop::collection::vec((key, -200..200i32, "| ?[ab]{1,2}"), 1_500..5_000).prop_map(|rows| {
        let mut text = "id,value,label\n".to_owned();
        for (key, quarters, label) in rows {
            text += &format!("{key},{},{label}\n", f64::from(quarters) / 4.0);
        }

        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sorting_on_disk_gives_the_result_of_the_hash_join(left in generate_rows(), right in generate_rows()) {
        let directory = TestDirectory::with_files(&[("left.csv", &left), ("right.csv", &right)]);

        for options in ["--key id", "--key id --trim --tolerance value=0.5", "--ignore value"] {
            let [in_memory, on_disk] = ["256MB", "64KB"].map(|memory| {
                let arguments = format!("diff left.csv right.csv {options} --memory {memory} --out d.csv --json");
                let result = directory.run(&arguments).assert_exit(1, "").parse_json();
                // With `--trim`, either of two equal rows may be the unmatched one.
                let mut differences: Vec<String> = directory.read_file("d.csv").lines().map(|line| line.replace([' ', '"'], "")).collect();
                differences.sort();
                (result, differences)
            });
            prop_assert_eq!(&in_memory.0, &on_disk.0);
            prop_assert!(in_memory.1 == on_disk.1, "{options}");
        }
    }
}
