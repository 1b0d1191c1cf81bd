//! Error messages, summaries and logs name the cause and the remedy.

use serde_json::Value;

use crate::harness::TestDirectory;

fn create_directory_with_rule(rule: &str) -> TestDirectory {
    let contract = format!("fields: {{n: int}}\nrules: [{rule}]");
    TestDirectory::with_files(&[("c.yaml", &contract), ("in.csv", "n\n1\n2\n")])
}

#[test]
fn status_line_starts_with_a_cause_other_than_the_threshold() {
    let output = create_directory_with_rule("{dataset: count(*) > 5}").run_check("in.csv", &[]);
    output.assert_exit(1, "FAILED: count(*) > 5 failed\n  2 records, all valid\n");
}

#[test]
fn window_function_error_names_the_alternative() {
    for expression in ["n > lag(n)", "n > lag(n) over (order by n)", "sum(n) over () > 0"] {
        let directory = create_directory_with_rule(&format!("{{check: '{expression}'}}"));
        let output = directory.run_check("in.csv", &[]).assert_exit(2, "window function");
        assert!(output.stderr.contains("`sql` stage"), "{}", output.stderr);
    }
}

#[test]
fn unknown_function_error_suggests_only_a_close_name() {
    let check = |rule| create_directory_with_rule(rule).run_check("in.csv", &[]);
    check("{check: abss(n) > 0}").assert_exit(2, "did you mean `abs`?");

    let output = check("{check: is_prime(n)}").assert_exit(2, "unknown SQL function `is_prime`");
    assert!(!output.stderr.to_lowercase().contains("did you mean"), "{}", output.stderr);
}

#[test]
fn nothing_is_logged_by_default() {
    let output = create_directory_with_rule("{check: n > 0}").run_check("in.csv", &[]);
    assert_eq!(output.assert_exit(0, "PASSED").stderr, "");
}

#[test]
fn json_log_has_one_event_per_line_and_leaves_stdout_unchanged() {
    let directory = create_directory_with_rule("{check: n > 0}");
    let output = directory.run_check("in.csv", &["-vv", "--log-format=json", "--json"]);
    assert_eq!(output.parse_json()["records"]["valid"], 2);

    let events: Vec<Value> =
        output.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let event = events.iter().find(|event| event["message"] == "opening input").unwrap();
    assert_eq!(event["level"], "DEBUG");
    assert_eq!(event["location"], "in.csv");
}

#[test]
fn log_omits_the_password_of_a_location() {
    let directory = create_directory_with_rule("{check: n > 0}");
    let output = directory.run_check("postgres://etl:hunter2@127.0.0.1:1/db#t", &["-vv"]);
    assert!(output.stderr.contains("opening input"), "{}", output.stderr);
    assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
}
