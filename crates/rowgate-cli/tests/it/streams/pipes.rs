//! Windows and `--horizon`, on standard input.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use super::{StreamProcess, create_project, find_free_port, format_event, wait_until};
use crate::harness::{TestDirectory, run_command};

#[test]
fn failed_window_runs_its_action_and_the_stream_continues() {
    let actions = "actions: [{code: ALERT, command: [touch, alerted]}]";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "{fields: {id: {type: int}}, on_fail: ALERT}"),
        ("etl.yaml", actions),
    ]);
    directory.run("apply etl.yaml").assert_exit(0, "");

    let mut process = StreamProcess::start(&mut directory.build_command(
        "check - --format jsonl -c c.yaml --window 200ms --out - --rejects bad.jsonl",
    ));
    let child = process.0.as_mut().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut clean = BufReader::new(child.stdout.take().unwrap()).lines();
    writeln!(input, r#"{{"id":"x"}}"#).unwrap();
    wait_until(|| directory.contains_file("alerted"));
    writeln!(input, r#"{{"id":"2"}}"#).unwrap();
    assert_eq!(clean.next().unwrap().unwrap(), r#"{"id":2}"#);
    drop(input);
    process.wait_for_exit().assert_exit(1, "2 records, 1 valid, 1 invalid");

    let rejects: Vec<_> =
        directory.list_file_names().into_iter().filter(|name| name.starts_with("bad")).collect();
    assert_eq!(rejects.len(), 1);
    assert_eq!(directory.read_file(&rejects[0]).lines().count(), 1);
    directory.run("history").assert_exit(0, "window");
}

#[test]
fn unique_key_is_retained_across_windows_until_its_horizon() {
    let directory = TestDirectory::with_files(&[(
        "c.yaml",
        "{fields: {id: {type: int, unique: true}}, threshold: 0}",
    )]);

    for (horizon, expected_counts) in
        [("1h", "3 valid, 1 invalid"), ("100ms", "4 records, all valid")]
    {
        let mut process = StreamProcess::start(&mut directory.build_command(&format!("check - --format jsonl -c c.yaml --window 100ms --horizon {horizon} --out - --rejects bad.jsonl")));
        let child = process.0.as_mut().unwrap();
        let mut input = child.stdin.take().unwrap();
        let mut clean = BufReader::new(child.stdout.take().unwrap()).lines();
        for id in [1, 2, 3] {
            writeln!(input, r#"{{"id":{id}}}"#).unwrap();
            clean.next().unwrap().unwrap();
            std::thread::sleep(Duration::from_millis(500));
        }

        writeln!(input, r#"{{"id":1}}"#).unwrap();
        drop(input);
        process.wait_for_exit().assert_exit(0, expected_counts);
    }
}

#[test]
fn sigterm_commits_the_pending_rejects() {
    let directory = create_project();
    let mut process =
        StreamProcess::start(&mut directory.build_command(
            "check - --format jsonl -c c.yaml --window 1m --out - --rejects bad.jsonl",
        ));
    let child = process.0.as_mut().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut clean = BufReader::new(child.stdout.take().unwrap()).lines();
    writeln!(input, "{}\n{}", format_event(0), format_event(1)).unwrap();
    clean.next().unwrap().unwrap();
    process.terminate().assert_exit(0, "wrote 1 reject to bad-*.jsonl");
    assert!(directory.read_file(&directory.list_file_names()[0]).starts_with(r#"{"id":"0""#));
}

#[test]
fn metrics_endpoint_disconnects_a_client_that_stalls() {
    let directory = create_project();
    let port = find_free_port();
    let arguments = format!("check - --format jsonl -c c.yaml --window 1m --metrics {port}");
    let mut process = StreamProcess::start(&mut directory.build_command(&arguments));
    process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());

    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    client.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    process.terminate().assert_exit(0, "");
}

#[test]
fn record_that_a_file_format_refuses_is_rejected() {
    let oversized = format!(r#"{{"id":2,"note":"{}"}}"#, "x".repeat(40_000));

    for (extension, refused) in [("avro", r#"{"id":2,"not-a-name":1}"#), ("xlsx", &oversized)] {
        let directory = create_project();
        directory.write_file("in.jsonl", format!("{{\"id\":1}}\n{refused}\n{{\"id\":3}}\n"));
        let input = std::fs::File::open(directory.path().join("in.jsonl")).unwrap();
        let outputs = format!("--out out.{extension} --rejects bad.jsonl");
        let arguments = format!("check - --format jsonl -c c.yaml --window 1m {outputs}");
        run_command(directory.build_command(&arguments).stdin(input))
            .assert_exit(0, "2 valid, 1 invalid");
        assert!(
            directory.read_file(&directory.list_file_names()[0]).contains("refused by the output")
        );
        directory.run_check(&format!("out-*.{extension}"), &[]).assert_exit(0, "2 records");
    }
}
