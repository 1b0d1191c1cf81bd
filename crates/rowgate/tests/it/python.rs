//! Python rules, against a real interpreter.

use crate::harness::Job;

fn create_job(options: &str, body: &str, data: &str) -> Job {
    let job = Job::new(
        &format!("fields: {{n: int}}\nrules: [{{name: r, python: own_rules.check, {options}}}]"),
        "in.csv",
        data,
        "jsonl",
    );
    job.write_file(
        "own_rules.py",
        format!("import os, sys, time\nfrom decimal import Decimal\ndef check(record, config):\n    {body}\n"),
    );
    job
}

#[test]
fn only_true_or_a_valid_dict_passes() {
    let body = "return [True, {'valid': True}, False, {'valid': False, 'error': config['say']}, None, 'yes', {}][record['n']]";
    let output = create_job("config: {say: é}", body, "n\n0\n1\n2\n3\n4\n5\n6\n7\nx\n").run();
    let expected_prefixes = [
        "failed r",
        "failed r: é",
        "failed r: returned NoneType",
        "failed r: returned str",
        "failed r: returned",
        "failed r: IndexError: list",
        "n not",
    ];
    assert_eq!(output.get_rule_counts("r"), [2, 6, 1]);
    assert_eq!(output.list_reasons().len(), expected_prefixes.len());

    for (reason, prefix) in output.list_reasons().iter().zip(expected_prefixes) {
        assert!(reason.starts_with(prefix), "{reason}");
    }
}

#[test]
fn decimals_are_passed_exactly() {
    let job = create_job(
        "",
        "return record['a'] + record['l'][0] == Decimal('0.3') and type(record['f']) is float",
        "a,l,f\n0.1,[0.2],0.5\n",
    );
    job.write_file("contract.yaml", "fields: {a: 'decimal(3,1)', l: {items: 'decimal(3,1)'}, f: float}\nrules: [{name: r, python: own_rules.check}]");
    assert_eq!(job.run().get_rule_counts("r"), [1, 0, 0]);
}

#[test]
fn standard_streams_and_sys_exit_do_not_break_the_worker() {
    let body = "os.write(1, b'[]\\n'); print('[]'); return sys.stdin.read() == '' and (record['n'] == 1 or sys.exit(0))";
    assert_eq!(create_job("", body, "n\n1\n2\n").run().list_reasons(), ["failed r: SystemExit: 0"]);
}

#[test]
fn worker_processes_are_reused_across_batches() {
    let data = "n\n".to_owned() + &"1\n".repeat(200);
    let mut process_ids = create_job("", "return {'valid': False, 'error': os.getpid()}", &data)
        .with_chunking(8, 2)
        .run()
        .list_reasons();
    assert_eq!(process_ids.len(), 200);

    process_ids.sort();
    process_ids.dedup();
    assert!(process_ids.len() <= 2, "{process_ids:?}");
}

#[test]
fn worker_crash_and_timeout_are_errors() {
    for (body, expected_text) in [
        ("os._exit(7)", "terminated its worker process"),
        ("time.sleep(999)", "exceeded its `timeout` of 1 s"),
    ] {
        let job = create_job("timeout: 1", body, "n\n1\n");
        assert!(job.expect_error().contains(expected_text), "{}", job.expect_error());
        assert!(!job.resolve_path("clean.jsonl").exists());
    }
}

#[test]
fn timeout_applies_to_each_record() {
    let data = "n\n".to_owned() + &"1\n".repeat(25);
    assert_eq!(
        create_job("timeout: 2", "return time.sleep(0.1) is None", &data)
            .run()
            .get_rule_counts("r"),
        [25, 0, 0]
    );
}

#[test]
fn import_failure_is_a_contract_error() {
    assert!(
        create_job("", "return (", "n\n1\n")
            .expect_error()
            .contains("own_rules.check cannot be imported: SyntaxError")
    );
}
