//! Commands, webhooks, SQL and chained validations.

use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;

use crate::{
    harness::{TestDirectory, run_command},
    servers::{Backend, open_sqlite},
    web::{NO_RESPONSE, start_http_server},
};

/// Stores the validations `SAME`, which passes, and `OTHER`, which fails on a group value with
/// shell, SQL and Slack metacharacters. Both run the action `ACT`.
fn create_project(actions: &str) -> TestDirectory {
    let directory = TestDirectory::with_files(&[
        ("a.csv", "g\nx\n"),
        ("b.csv", "g\n<!channel> '); $(touch ran) \\\n"),
    ]);
    let format_validation = |code, right| {
        format!(
            "  - {{code: {code}, kind: row_count, group_by: g, left: a.csv, right: {right}, on_pass: ACT, on_fail: ACT}}\n"
        )
    };
    let chained_validation = "  - {code: LAST, kind: row_count, left: a.csv, right: '${right}'}\n";
    directory.write_file(
        "etl.yaml",
        format!(
            "validations:\n{}{}{chained_validation}actions: [{actions}]",
            format_validation("SAME", "a.csv"),
            format_validation("OTHER", "b.csv")
        ),
    );
    directory.run("apply etl.yaml").assert_exit(0, "");
    directory
}

/// Starts a webhook that responds with each of `statuses` in turn. Returns its URL and a receiver
/// of the request bodies.
fn start_webhook(statuses: &'static [u16]) -> (String, Receiver<Value>) {
    let (sender, bodies) = channel();
    let mut statuses = statuses.iter();
    let address = start_http_server(move |request| {
        assert_eq!(request.headers["content-type"], "application/json");
        sender.send(request.parse_json()).unwrap();
        (*statuses.next().unwrap(), "location: /other\r\n".to_owned(), Value::Null)
    });
    (format!("http://{address}/not-a-secret"), bodies)
}

#[test]
fn webhook_is_retried_only_after_transient_errors() {
    let directory = create_project("{code: ACT, webhook: '${hook}', timeout: 2s, retries: 2}");
    let run_reconcile =
        |code: &str, url: &str| directory.run(&format!("reconcile {code} BOTH Y --var hook={url}"));
    let (url, bodies) = start_webhook(&[NO_RESPONSE, 429, 200]);
    run_reconcile("OTHER", &url).assert_exit(1, "action ACT (webhook) passed");

    let bodies: Vec<_> = bodies.try_iter().collect();
    let text = bodies[2]["text"].as_str().unwrap();
    assert!(
        text.starts_with("Rowgate: OTHER FAILED.") && text.contains("&lt;!channel&gt;"),
        "{text}"
    );
    assert_eq!(bodies[2]["result"]["status"], "failed");

    for (statuses, expected_text) in [
        (&[404, 200][..], "returned HTTP status 404"),
        (&[302, 200], "returned HTTP status 302"),
        (&[500, 502, 503, 200], "returned HTTP status 503"),
    ] {
        run_reconcile("SAME", &start_webhook(statuses).0).assert_exit(3, expected_text);
    }

    let outcomes = open_sqlite(&directory, ".rowgate/store.db").run_sql(
        "select status || coalesce(message, '') from etl_action_results where result_id < 3",
    );
    assert_eq!(
        outcomes,
        ["passed", "failedthe webhook failed: the server returned HTTP status 404"]
    );
}

test_each_database!(variables_cannot_inject_into_commands_or_statements);
fn variables_cannot_inject_into_commands_or_statements(backend: Backend) {
    let database_directory = TestDirectory::new();
    let database = backend.open_database(&database_directory);
    database.run_sql("drop table if exists alerts; create table alerts (said text)");

    let format_sql_action = |statement| {
        format!("{{code: ACT, sql: {{connection: {:?}, statement: {statement:?}}}}}", database.url)
    };
    let actions = [
            r#"{code: ACT, command: [sh, -c, 'cat > told; printf "%s|%s" "${day}" "$1" > words; echo noise', sh, '${day}']}"#.to_owned(),
            format_sql_action("insert into alerts values (${result_message}); insert into alerts values ('on ${day}');"),
            format_sql_action("insert into alerts values ('half'); insert into no_such_table values (1)"),
        ];
    let directory = create_project(&actions.join(", "));
    let day = "\"; touch ran; '\\";
    let result = run_command(
        directory.build_command("reconcile OTHER BOTH Y --json --var").arg(format!("day={day}")),
    )
    .assert_exit(1, "no_such_table")
    .parse_json();
    assert_eq!(directory.read_file("words"), format!("{day}|{day}"));
    assert_eq!(
        serde_json::from_str::<Value>(&directory.read_file("told")).unwrap()["message"],
        result["validations"][0]["message"]
    );
    assert!(!directory.contains_file("ran"));

    let lengths = [result["validations"][0]["message"].as_str().unwrap().len(), day.len() + 3]
        .map(|length| length.to_string());
    assert_eq!(database.run_sql("select length(said) from alerts order by 1 desc"), lengths);
}

#[test]
fn failed_action_skips_later_on_pass_actions_but_not_on_fail_actions() {
    let directory =
        create_project("{code: ACT, command: 'false'}, {code: ACT, command: [touch, after]}");
    directory.run("reconcile SAME BOTH Y").assert_exit(3, "skipped");
    directory.run("action ACT").assert_exit(3, "false ended with exit status: 1");
    assert!(!directory.contains_file("after"));
    directory.run("reconcile OTHER BOTH Y").assert_exit(1, "");
    assert_eq!(directory.read_file("after"), "");
}

#[test]
fn exit_status_is_the_most_severe_in_the_chain() {
    let directory = create_project("{code: ACT, validation: LAST}");
    directory.write_file("two.csv", "g\n1\n2\n");

    for (code, right, status) in [
        ("SAME", "a", 0),
        ("SAME", "two", 1),
        ("SAME", "none", 2),
        ("OTHER", "a", 1),
        ("OTHER", "none", 2),
    ] {
        directory
            .run(&format!("reconcile {code} Y --var right={right}.csv"))
            .assert_exit(status, "LAST");
    }

    let result = directory
        .run("reconcile --all both y --json --var right=a.csv")
        .assert_exit(1, "")
        .parse_json();
    let validations = result["validations"].as_array().unwrap();
    let codes: Vec<_> = validations.iter().map(|validation| &validation["code"]).collect();
    assert_eq!(codes, ["OTHER", "LAST", "SAME", "LAST"]);
    open_sqlite(&directory, ".rowgate/store.db")
        .run_sql("update etl_validations set on_fail = 'ACT'");
    directory.run("reconcile SAME BOTH Y").assert_exit(2, "ACT → LAST → ACT");
}

#[test]
fn command_timeout_kills_the_process_group() {
    let directory =
        create_project("{code: ACT, command: [sh, -c, 'sleep 600 & wait'], timeout: 200ms}");
    // The output pipes close only after `sleep` has exited too.
    directory.run("action ACT").assert_exit(3, "exceeded its timeout of 200ms");
}

#[test]
fn contract_runs_on_pass_and_on_fail_actions() {
    let directory = create_project("{code: ACT, command: [sh, -c, 'cat > told; test -e out.csv']}");
    directory.write_file(
        "c.yaml",
        "name: letters\nfields: {g: {type: string, max_length: 1}}\non_pass: ACT\non_fail: [ACT]",
    );
    let read_payload = || serde_json::from_str::<Value>(&directory.read_file("told")).unwrap();
    directory.run("check a.csv -c c.yaml").assert_exit(3, "action ACT (command) failed");

    let output = directory.run("check a.csv -c c.yaml --out out.csv --json").assert_exit(0, "");
    assert_eq!(output.parse_json()["actions"][0]["status"], "passed");
    directory.run("check b.csv -c c.yaml").assert_exit(1, "");
    assert_eq!(read_payload()["code"], "letters");
    assert_eq!(read_payload()["records"]["invalid"], 1);
    assert!(!directory.read_file("told").contains("channel"));
    directory.run("check none.csv -c c.yaml").assert_exit(2, "");
    assert_eq!(read_payload()["status"], "error");
    directory
        .run("check a.csv -c c.yaml --out new.csv --store none.db")
        .assert_exit(2, "declares `on_pass` or `on_fail` actions");
}
