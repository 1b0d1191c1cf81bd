//! `rowgate serve`, through curl.

mod api;
mod availability;
mod scheduler;

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use serde_json::Value;

use crate::{
    harness::{TestDirectory, wait_for_value},
    web::run_curl,
};

struct Server {
    child: Child,
    url: String,
    token: String,
}

impl Server {
    fn start(directory: &TestDirectory, options: &str) -> Self {
        let mut command = directory.build_command(format!("serve --port 0 {options}").trim());
        let mut child =
            command.env_remove("ROWGATE_TOKEN").stderr(Stdio::inherit()).spawn().unwrap();
        let banner = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (url, token) = banner.rsplit(' ').next().unwrap().split_once("/?token=").unwrap();
        Self { child, url: url.to_owned(), token: token.to_owned() }
    }

    /// Sends `request_line`, a method and a path, without a token. Returns the status and the body.
    fn send_request(&self, request_line: &str, curl_arguments: &[&str]) -> (u16, String) {
        let (method, path) = request_line.split_once(' ').unwrap();
        let response = run_curl(
            &format!("{}{path}", self.url),
            &[&["-g", "-X", method, "-w", "\n%{http_code}"], curl_arguments].concat(),
        );
        let (body, status) = response.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.to_owned())
    }

    /// Sends an authenticated request, asserts `expected_status` and returns the response body.
    #[track_caller]
    fn request_text(&self, request_line: &str, body: &str, expected_status: u16) -> String {
        let (status, response) = self
            .send_request(request_line, &["--oauth2-bearer", &self.token, "--data-binary", body]);
        assert_eq!(status, expected_status, "{request_line}: {response}");
        response
    }

    #[track_caller]
    fn request_json(&self, request_line: &str, body: &str, expected_status: u16) -> Value {
        serde_json::from_str(&self.request_text(request_line, body, expected_status)).unwrap()
    }

    /// Waits for `count` runs of the workflow `name`, and returns their summaries, oldest first.
    fn wait_for_runs(&self, name: &str, count: usize) -> Vec<String> {
        let format_summary = |run: &Value| {
            format!("{}: {}", run["status"].as_str().unwrap(), run["summary"].as_str().unwrap())
        };
        wait_for_value(|| {
            let runs =
                self.request_json(&format!("GET /api/runs?command=run&name={name}"), "", 200);
            let summaries: Vec<_> =
                runs["runs"].as_array().unwrap().iter().rev().map(format_summary).collect();
            (summaries.len() >= count).then_some(summaries)
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
