//! Authentication, and the responses of each route.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::Server;
use crate::{
    harness::TestDirectory,
    servers::{PASSWORD, open_sqlite},
};

const PEOPLE: &str =
    "name: people\nfields: {id: {type: int, unique: true}, age: {type: int, min: 0}}";

#[test]
fn every_route_except_health_requires_the_token() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "");
    assert!(server.url.starts_with("http://127.0.0.1:"));

    let page = server.send_request(&format!("GET /?token={}", server.token), &["-i"]).1;
    let cookie = page.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    assert!(!cookie.contains(&server.token) && page.contains("frame-ancestors 'none'"));

    let document = server.request_json("GET /api/openapi.json", "", 200);
    let paths =
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/health");
    let mut request_lines: Vec<_> = paths
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |method| {
                format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""))
            })
        })
        .collect();
    request_lines.push("GET /api/openapi.json".to_owned());
    assert!(request_lines.len() > 30);

    for request_line in &request_lines {
        // Neither the cookie nor a query parameter, which a browser sends implicitly, is accepted.
        assert_eq!(
            server
                .send_request(&format!("{request_line}?token={}", server.token), &["-b", cookie])
                .0,
            401,
            "{request_line}"
        );
        assert_eq!(
            server.send_request(request_line, &["--oauth2-bearer", "another-token-altogether"]).0,
            401,
            "{request_line}"
        );
    }

    for request_line in ["GET /", "GET /assets/app.js"] {
        assert_eq!(
            [
                server.send_request(request_line, &[]).0,
                server.send_request(request_line, &["-b", cookie]).0
            ],
            [401, 200]
        );
    }

    assert_eq!(server.send_request("GET /health", &[]).0, 200);

    let file = directory.path().join(".rowgate/rowgate.token");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Server::start(&directory, "").token, server.token);
}

#[test]
fn gate_returns_each_record_and_uses_the_latest_contract() {
    let directory = TestDirectory::with_files(&[("c.yaml", PEOPLE)]);
    let server = Server::start(&directory, "");
    server.request_json("POST /api/gate/c.yaml", "{}", 404);
    server.request_json("POST /api/contracts", PEOPLE, 201);

    for body in [
        "[{\"id\": \"1\"},\n {\"id\": 1, \"age\": -1}]",
        "{\"id\":\"1\"}\r\n{\"id\":1,\"age\":-1}\n",
    ] {
        let result = server.request_json("POST /api/gate/people", body, 200);
        assert_eq!(
            json!([result["status"], result["clean"], result["rejects"]]),
            json!(["failed", [{"id": 1}], [{"id": 1, "age": -1, "error_reason": "duplicate id; age below 0"}]])
        );
    }

    assert_eq!(
        server.request_json("POST /api/gate/people", "{\n\"id\": 1\n}", 200)["status"],
        "passed"
    );
    assert_eq!(
        server.request_json("POST /api/gate/people", "{\"id\":", 200)["rejects"][0]["_raw"],
        "{\"id\":"
    );

    for body in ["", "[]", "{\"other\": 1}"] {
        assert_eq!(server.request_json("POST /api/gate/people", body, 200)["status"], "failed");
    }

    server.request_json("POST /api/gate/people", "[{\"id\": 1},", 400);
    server.request_json("POST /api/gate/people", &"{}\n".repeat(10_001), 413);
    server.request_json("PUT /api/contracts/people", &PEOPLE.replace("min: 0", "min: 18"), 200);
    assert_eq!(
        server.request_json("POST /api/gate/people", "{\"age\": 9}", 200)["status"],
        "failed"
    );
    assert_eq!(
        server.request_json("PUT /api/contracts/people", "name: people\nfeilds: {}", 422)["line"],
        2
    );
    server.request_json("DELETE /api/contracts/people", "", 200);
    server.request_json("POST /api/gate/people", "{}", 404);
}

#[test]
fn upload_is_split_and_an_oversized_upload_is_refused() {
    let directory = TestDirectory::with_files(&[("big.csv", &"1,2\n".repeat(300_000))]);
    let server = Server::start(&directory, "--max-upload 1MB");
    server.request_json("POST /api/contracts", PEOPLE, 201);

    let request_line = "POST /api/checks?contract=people&filename=../../in.csv";
    let data = "id,age\n1,7\n2,old\n";
    let format_download_request = |check: &serde_json::Value, part| {
        format!("GET /api/checks/{}/{part}", check["id"].as_str().unwrap())
    };
    let failed = server.request_json(request_line, data, 200);
    server.request_json(&format_download_request(&failed, "clean"), "", 404);
    assert_eq!(
        server.request_text(&format_download_request(&failed, "rejects"), "", 200),
        "id,age,error_reason,_raw\n2,old,age not convertible to int,\n"
    );
    assert!(
        server
            .request_text(&format_download_request(&failed, "report"), "", 200)
            .contains(">in.csv")
    );

    let passed = server.request_json(&format!("{request_line}&threshold=0.5"), data, 200);
    assert_eq!(
        server.request_text(&format_download_request(&passed, "clean"), "", 200),
        "id,age\n1,7\n"
    );
    assert_eq!(
        server.request_json(&format!("GET /api/runs/{}", failed["run"]), "", 200)["result"]["records"]
            ["invalid"],
        1
    );

    let large_upload = format!("@{}/big.csv", directory.path().display());

    for header in ["x: y", "transfer-encoding: chunked"] {
        assert_eq!(
            server
                .send_request(
                    request_line,
                    &[
                        "--oauth2-bearer",
                        &server.token,
                        "-H",
                        header,
                        "--data-binary",
                        &large_upload
                    ]
                )
                .0,
            413
        );
    }
}

#[test]
fn stored_secrets_are_redacted_in_every_response() {
    let directory = TestDirectory::new();
    let url = format!("postgres://etl:{PASSWORD}@127.0.0.1:1/shop");
    let workflow = format!(
        "slug: w\nvars: {{api_token: {PASSWORD}}}\nstages:\n- {{id: q, component: sql, config: {{tables: {{t: '{url}#t'}}, query: select 1 from t}}}}\n"
    );
    directory.write_file("w.yaml", &workflow);
    directory.write_file("etl.yaml", format!("validations: [{{code: N, kind: row_count, left: '{url}#a', right: '{url}#b', on_fail: TELL}}]\nactions: [{{code: TELL, webhook: 'http://127.0.0.1:1/{PASSWORD}'}}]"));
    directory.run("apply w.yaml etl.yaml").assert_exit(0, "");

    let server = Server::start(&directory, "");
    let request_lines = [
        "POST /api/workflows/w/runs",
        "POST /api/reconciliations/N/runs?act=true",
        "GET /api/workflows",
        "GET /api/workflows/w/outline",
        "GET /api/reconciliations",
        "GET /api/runs",
        "GET /api/runs/3",
        "GET /api/overview",
    ];

    for request_line in request_lines {
        let response = server.request_text(request_line, "", 200);
        assert!(!response.contains(PASSWORD), "{request_line}: {response}");
    }

    // Saving the redacted text would replace the secret with its mask.
    let redacted = server.request_json("GET /api/workflows/w", "", 200);
    assert!(
        server
            .request_text("PUT /api/workflows/w", redacted["text"].as_str().unwrap(), 422)
            .contains("still redacted")
    );
}

#[test]
fn secret_is_detected_by_its_name_or_its_use() {
    let text = "slug: w\nvars:\n  CHAT: http://127.0.0.1:1/SECRET\n  PW: SECRET\n  INNER: SECRET\n  password: >-\n    SECRET\n  day: monday\n\
        actions: [{code: A, webhook: '${CHAT}'}]\nstages:\n\
        - {id: a, component: variable_set, config: {name: api_token, value: 'x${INNER}'}}\n\
        - {id: b, component: load, config: {data: [], out: 'postgres://u:${PW}@127.0.0.1:1/d#t', headers: {Authorization: SECRET}, key: [id]}}";
    let directory = TestDirectory::new();
    let store = ".rowgate/store.db";
    let server = Server::start(&directory, "");
    let body = text.replace('\'', "''");
    open_sqlite(&directory, store).run_sql(&format!("insert into etl_definitions (kind, name, body, file) values ('workflow', 'w', '{body}', 'w.yaml')"));

    let redacted = server.request_json("GET /api/workflows/w", "", 200);
    assert!(!redacted.to_string().contains("SECRET"), "{redacted}");
    assert_eq!(
        json!([
            redacted["definition"]["vars"]["day"],
            redacted["definition"]["stages"][1]["config"]["key"]
        ]),
        json!(["monday", ["id"]])
    );
}

#[test]
fn gate_evaluates_anomaly_rules_against_the_contract_history() {
    let directory = TestDirectory::with_files(&[("in.csv", "id\n1\n2\n")]);
    let server = Server::start(&directory, "");
    server.request_json(
        "POST /api/contracts",
        "name: a/b\nfields: {id: int}\nrules: [{anomaly: count(*), within: 10%, min_runs: 1}]",
        201,
    );
    directory.run("check in.csv -c a/b").assert_exit(0, "");
    assert_eq!(server.request_json("POST /api/gate/a%2Fb", "{\"id\": 1}", 200)["status"], "failed");
    assert_eq!(
        server.request_json("POST /api/gate/a%2Fb", "[{\"id\": 1}, {}]", 200)["status"],
        "passed"
    );
}

#[test]
fn overview_lists_failing_subjects_first() {
    let directory = TestDirectory::with_files(&[
        ("a.yaml", PEOPLE),
        ("b.yaml", "name: other\nfields: {id: int}"),
        ("in.csv", "id,age\n1,-1\n"),
    ]);
    let server = Server::start(&directory, "");
    directory.run("check in.csv -c a.yaml --threshold 0").assert_exit(0, "");
    directory.run("check in.csv -c a.yaml").assert_exit(1, "");
    directory.run("check in.csv -c b.yaml").assert_exit(0, "");

    let subjects = &server.request_json("GET /api/overview", "", 200)["subjects"];
    assert_eq!(
        json!([subjects[0]["last"]["name"], subjects[0]["recent"], subjects[1]["last"]["name"]]),
        json!(["people", ["failed", "passed"], "other"])
    );
}
