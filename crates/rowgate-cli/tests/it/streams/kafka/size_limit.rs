//! The topic-level `max.message.bytes`. The mock cluster has none, so a proxy reports one and
//! measures the requests.

use std::{
    io,
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::{
    Cluster,
    secured::{read_frame, write_frame},
};
use crate::streams::create_project;

const PRODUCE: u8 = 0;
const API_VERSIONS: u8 = 18;
const DESCRIBE_CONFIGS: u8 = 32;

/// Version 0 of the response, for the topic `clean` with `max.message.bytes=2000`.
fn encode_configs(correlation_id: &[u8]) -> Vec<u8> {
    let throttle_time = b"\0\0\0\0";
    let resources = b"\0\0\0\x01\0\0\xff\xff\x02\0\x05clean";
    let entries = b"\0\0\0\x01\0\x11max.message.bytes\0\x042000\0\0\0";
    [correlation_id, throttle_time, resources, entries].concat()
}

fn relay_requests(
    mut client: TcpStream,
    mut broker: TcpStream,
    max_produce_bytes: &AtomicUsize,
) -> io::Result<()> {
    let encode_address = |port: u16| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat();
    let broker_address = encode_address(broker.peer_addr()?.port());
    let proxy_address = encode_address(client.local_addr()?.port());
    loop {
        let request = read_frame(&mut client)?;
        let api_key = request[1];
        if api_key == DESCRIBE_CONFIGS {
            write_frame(&mut client, &encode_configs(&request[4..8]))?;
            continue;
        }

        if api_key == PRODUCE {
            max_produce_bytes.fetch_max(request.len(), Ordering::SeqCst);
        }

        write_frame(&mut broker, &request)?;

        let mut response = read_frame(&mut broker)?;
        if api_key == API_VERSIONS && request[3] == 0 {
            response[9] += 1;
            response.extend([0, DESCRIBE_CONFIGS, 0, 0, 0, 0]);
        }

        let mut windows = response.windows(broker_address.len());
        if let Some(offset) = windows.position(|bytes| bytes == broker_address) {
            response[offset..offset + proxy_address.len()].copy_from_slice(&proxy_address);
        }

        write_frame(&mut client, &response)?;
    }
}

define_tests!(batches_stay_within_the_limit_that_the_topic_reports: with_kcat);
fn batches_stay_within_the_limit_that_the_topic_reports() {
    let cluster = Cluster::start_mock(1, 1);
    cluster.produce_events(0..500);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = listener.local_addr().unwrap();
    let max_produce_bytes = Arc::new(AtomicUsize::new(0));
    let measured = max_produce_bytes.clone();
    let broker_address = cluster.brokers.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let broker = TcpStream::connect(&broker_address);
            let measured = measured.clone();
            std::thread::spawn(move || relay_requests(client, broker?, &measured));
        }
    });

    let outputs = format!("--out kafka://{proxy}/clean?compression.type=none --rejects bad.jsonl");
    let arguments =
        format!("check {} -c c.yaml --until-end {outputs}", cluster.format_topic_url("raw"));
    create_project().run(&arguments).assert_exit(0, "475 valid");
    assert_eq!(cluster.read_records("clean").len(), 475);

    // The request header adds to the size of the batch.
    let max_produce_bytes = max_produce_bytes.load(Ordering::SeqCst);
    assert!((1..2_100).contains(&max_produce_bytes), "{max_produce_bytes}");
}
