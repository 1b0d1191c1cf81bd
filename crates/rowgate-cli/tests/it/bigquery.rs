//! BigQuery, against a mock of its REST API.

use std::sync::mpsc::channel;

use serde_json::{Value, json};

use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    web::start_http_server,
};

fn run_with_emulator(directory: &TestDirectory, host: &str, arguments: &str) -> CommandOutput {
    run_command(directory.build_command(arguments).env("BIGQUERY_EMULATOR_HOST", host))
}

#[test]
fn passing_run_starts_one_load_job_and_failing_run_starts_none() {
    let directory = TestDirectory::with_files(&[
        (
            "c.yaml",
            "fields: {id: {type: int}, price: {type: 'decimal(10,2)'}, at: {type: timestamp}}",
        ),
        ("bad.csv", "id\nx\n"),
    ]);
    directory
        .write_file("in.csv", "id,price,at\n9007199254740993,1.5,2026-01-02T04:04:05+01:00\n2,,\n");

    let (sender, loads) = channel();
    let mut job = Value::Null;
    let mut uploaded_bytes = Vec::new();
    let mut job_count = 0;
    let host = start_http_server(move |request| match request.line.split('?').next().unwrap() {
        "GET /bigquery/v2/projects/p/datasets/d/tables/t" => {
            (404, String::new(), json!({"error": {"message": "Not found"}}))
        }
        "POST /upload/bigquery/v2/projects/p/jobs" => {
            job = request.parse_json();
            job_count += 1;
            (200, format!("location: http://{}/session\r\n", request.headers["host"]), Value::Null)
        }
        // The server stores only the first 10 bytes of the first chunk.
        "PUT /session" if uploaded_bytes.is_empty() => {
            uploaded_bytes.extend(&request.body[..10]);
            (308, "range: bytes=0-9\r\n".to_owned(), Value::Null)
        }
        "PUT /session" => {
            assert!(request.headers["content-range"].starts_with("bytes 10-"));
            let upload = [std::mem::take(&mut uploaded_bytes), request.body].concat();
            sender.send((job.clone(), String::from_utf8(upload).unwrap())).unwrap();
            (
                200,
                String::new(),
                json!({"jobReference": {"location": "EU"}, "status": {"state": "RUNNING"}}),
            )
        }
        _ => {
            assert_eq!(
                request.line,
                format!(
                    "GET /bigquery/v2/projects/p/jobs/{}?location=EU",
                    job["jobReference"]["jobId"].as_str().unwrap()
                )
            );
            (
                200,
                String::new(),
                json!({"status": {"state": "DONE", "errorResult": (job_count > 1).then(|| json!({"reason": "quotaExceeded"}))}}),
            )
        }
    });
    run_with_emulator(&directory, &host, "check bad.csv -c c.yaml --out bigquery://p/d#t")
        .assert_exit(1, "");
    assert!(loads.try_recv().is_err());
    run_with_emulator(&directory, &host, "check in.csv -c c.yaml --out bigquery://p/d#t")
        .assert_exit(0, "");

    let (job, rows) = loads.try_recv().unwrap();
    let columns = json!([{"name": "id", "type": "INT64"}, {"name": "price", "type": "NUMERIC"}, {"name": "at", "type": "TIMESTAMP"}]);
    assert_eq!(job["configuration"]["load"]["schema"]["fields"], columns);
    assert_eq!(job["configuration"]["load"]["writeDisposition"], json!("WRITE_APPEND"));
    assert_eq!(
        rows,
        "{\"id\":\"9007199254740993\",\"price\":\"1.5\",\"at\":\"2026-01-02 03:04:05\"}\n{\"id\":\"2\",\"price\":null,\"at\":null}\n"
    );
    run_with_emulator(&directory, &host, "check in.csv -c c.yaml --out bigquery://p/d#t")
        .assert_exit(2, "quotaExceeded");
}

/// Serves a table of two rows on two pages, whose query job does not complete immediately. It
/// reports `total` as the row count.
fn serve_table(total: &'static str) -> String {
    let schema = json!({"fields": [{"name": "id", "type": "INTEGER"}, {"name": "price", "type": "NUMERIC"}, {"name": "at", "type": "TIMESTAMP"}, {"name": "tags", "type": "STRING", "mode": "REPEATED"}]});
    let build_rows = |values: Value| {
        let cells: Vec<_> =
            values.as_array().unwrap().iter().map(|value| json!({"v": value})).collect();
        json!([{"f": cells}])
    };
    let mut is_first_request = true;
    start_http_server(move |request| {
        if std::mem::take(&mut is_first_request) {
            return (503, String::new(), Value::Null);
        }

        let body = match &request.line {
            line if line.starts_with("POST") && request.parse_json()["dryRun"] == true => {
                json!({"schema": schema})
            }
            line if line.starts_with("POST")
                && request.parse_json()["query"]
                    .as_str()
                    .unwrap()
                    .to_lowercase()
                    .contains("count(*)") =>
            {
                json!({"jobComplete": true, "schema": {"fields": [{"name": "f0_", "type": "INTEGER"}]}, "rows": build_rows(json!([total]))})
            }
            line if line.starts_with("POST") => {
                json!({"jobComplete": false, "jobReference": {"jobId": "j", "location": "EU"}})
            }
            line if line.ends_with("pageToken=a%2Bb") => {
                json!({"jobComplete": true, "rows": build_rows(json!(["2", null, null, []]))})
            }
            _ => {
                json!({"jobComplete": true, "schema": schema, "totalRows": total, "pageToken": "a+b", "rows": build_rows(json!(["1", "1.5", "1767323045000001", [{"v": "x"}]]))})
            }
        };
        (200, String::new(), body)
    })
}

#[test]
fn paginated_table_is_read_by_diff_and_reconcile() {
    let rows = "{\"id\":1,\"price\":1.5,\"at\":\"2026-01-02T03:04:05.000001Z\",\"tags\":[\"x\"]}\n{\"id\":2,\"tags\":[]}\n";
    let directory = TestDirectory::with_files(&[
        ("a.jsonl", rows),
        (
            "etl.yaml",
            "validations: [{code: N, kind: row_count, left: a.jsonl, right: 'bigquery://p/d#t'}]",
        ),
    ]);
    directory.run("apply etl.yaml").assert_exit(0, "");

    for (total, [diff_status, row_count_status], expected_text) in
        [("2", [0, 0], ""), ("3", [2, 1], "2 of its 3 rows")]
    {
        run_with_emulator(
            &directory,
            &serve_table(total),
            "diff a.jsonl bigquery://p/d#t --key id",
        )
        .assert_exit(diff_status, expected_text);
        run_with_emulator(&directory, &serve_table(total), "reconcile N BOTH N")
            .assert_exit(row_count_status, "");
    }
}
