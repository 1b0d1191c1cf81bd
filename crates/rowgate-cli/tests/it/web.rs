//! A mock HTTP server on loopback, and an HTTP client.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use serde_json::Value;

use crate::harness::run_command;

/// A status that makes the server hold the connection open without responding.
pub const NO_RESPONSE: u16 = 0;

pub struct Request {
    /// The method and the path.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn parse_json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

fn read_request(reader: &mut BufReader<TcpStream>) -> Request {
    let mut head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let line = head.next().unwrap().replace(" HTTP/1.1", "");

    let mut headers = HashMap::new();
    for header in head {
        let (name, value) = header.split_once(": ").unwrap();
        headers.insert(name.to_owned(), value.to_owned());
    }

    let content_length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = vec![0; content_length];
    reader.read_exact(&mut body).unwrap();
    Request { line, headers, body }
}

/// Starts a server and returns its address. `handler` returns a status, header lines and a body.
pub fn start_http_server(
    mut handler: impl FnMut(Request) -> (u16, String, Value) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();

    std::thread::spawn(move || {
        let mut stalled_connections = Vec::new();
        for mut connection in listener.incoming().flatten().map(BufReader::new) {
            let (status, headers, body) = handler(read_request(&mut connection));
            if status == NO_RESPONSE {
                stalled_connections.push(connection);
                continue;
            }

            let length = body.to_string().len();
            let response = format!(
                "HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{body}"
            );
            connection.get_mut().write_all(response.as_bytes()).unwrap();
        }
    });
    address
}

/// Runs curl on `url`, and returns its standard output.
pub fn run_curl(url: &str, extra_arguments: &[&str]) -> String {
    let mut command = Command::new("curl");
    command.args(["-s", "--noproxy", "*", "-H", "content-type: application/json", url]);
    run_command(command.args(extra_arguments)).stdout
}
