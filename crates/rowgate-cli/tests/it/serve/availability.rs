//! Store outages and stalled clients.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use super::Server;
use crate::{
    harness::{TestDirectory, wait_until},
    servers,
};

fn send_partial_request(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// Panics unless the server closes the connection.
fn read_until_closed(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn format_stalled_post(server: &Server, path: &str) -> String {
    let token = &server.token;
    format!(
        "POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: 99\r\n\r\nid"
    )
}

define_tests!(unavailable_store_returns_503_until_it_recovers: with_postgres);
fn unavailable_store_returns_503_until_it_recovers() {
    let postgres = servers::get_postgres();
    let store = postgres.create_database("store_outage");
    let directory = TestDirectory::new();
    let server = Server::start(&directory, &format!("--store {}", store.url));
    assert_eq!(server.send_request("GET /health", &[]).0, 200);

    postgres.run_sql("alter database store_outage allow_connections false");
    postgres.run_sql(
        "select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = 'store_outage'",
    );

    // The first request finds a closed connection, and the later ones cannot open one.
    for _ in 0..3 {
        server.request_json("GET /api/contracts", "", 503);
        server.request_json("POST /api/gate/orders", "{}", 503);

        let (status, body) = server.send_request("GET /health", &[]);
        assert_eq!(status, 503);
        assert!(!body.contains("store_outage"), "{body}");
    }

    postgres.run_sql("alter database store_outage allow_connections true");
    assert_eq!(server.send_request("GET /health", &[]).0, 200);
}

#[test]
fn client_that_is_idle_or_stalls_is_disconnected() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "--client-timeout 1s");
    let requests = [
        (String::new(), ""),
        ("GET /health HTTP/1.1\r\nhost".to_owned(), ""),
        ("GET /health HTTP/1.1\r\nhost: x\r\n\r\n".to_owned(), "HTTP/1.1 200 OK"),
        (format_stalled_post(&server, "/api/gate/orders"), "HTTP/1.1 408 Request Timeout"),
        (format_stalled_post(&server, "/api/checks?contract=c"), "HTTP/1.1 408 Request Timeout"),
    ];
    let clients = requests.map(|(text, expected)| (send_partial_request(&server, &text), expected));

    for (stream, expected_status_line) in clients {
        assert_eq!(read_until_closed(stream).lines().next().unwrap_or(""), expected_status_line);
    }
}

#[test]
fn handler_may_take_longer_than_the_client_timeout() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "--client-timeout 1s");
    let stage = "{id: wait, component: code, config: {language: bash, code: sleep 2}}";
    server.request_json("POST /api/workflows", &format!("{{slug: w, stages: [{stage}]}}"), 201);
    assert_eq!(server.request_json("POST /api/workflows/w/runs", "{}", 200)["status"], "passed");
}

#[test]
fn uploads_over_the_concurrency_limit_are_refused_while_other_routes_respond() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "");
    let request = format_stalled_post(&server, "/api/checks?contract=c");
    let mut clients = Vec::new();
    let get_upload_status = || {
        server
            .send_request(
                "POST /api/checks?contract=c",
                &["--oauth2-bearer", &server.token, "-d", "[]"],
            )
            .0
    };
    clients.resize_with(63, || send_partial_request(&server, &request));
    assert_eq!(get_upload_status(), 404);
    clients.resize_with(70, || send_partial_request(&server, &request));
    wait_until(|| get_upload_status() == 503);
    server.request_json("GET /api/contracts", "", 200);
    drop(clients);
    wait_until(|| get_upload_status() == 404);
}

#[test]
fn api_refuses_a_trigger_that_would_never_fire() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "");
    let stages = "stages: [{id: log, component: logger, config: {message: x}}]";

    for trigger in ["bogus", "schedule, trigger_config: {cron_expression: '0 25 * * *'}"] {
        let workflow = format!("{{slug: w, trigger_type: {trigger}, {stages}}}");
        server.request_json("POST /api/workflows", &workflow, 422);
    }
}
