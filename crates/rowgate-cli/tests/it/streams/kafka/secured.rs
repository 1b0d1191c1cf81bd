//! TLS and SASL. The mock cluster supports neither, so a proxy terminates both.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use super::Cluster;
use crate::{
    harness::run_command,
    servers::{PASSWORD, get_server_variable},
    streams::{StreamProcess, create_project, wait_until},
};

const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;

pub fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;

    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

pub fn write_frame(stream: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes()[..], frame].concat())
}

/// Relays one client's requests. The client must authenticate as `etl` with SASL PLAIN before any
/// request but ApiVersions.
fn relay_requests(
    mut client: impl Read + Write,
    mut broker: TcpStream,
    proxy_port: u16,
    pending_disconnects: &AtomicUsize,
) -> io::Result<()> {
    let encode_address = |port: u16| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat();
    let broker_address = encode_address(broker.peer_addr()?.port());
    let mut is_authenticated = false;
    loop {
        let request = read_frame(&mut client)?;
        let api_key = request[1];
        let version = request[3];
        let correlation_id = &request[4..8];
        let mut response = match api_key {
            SASL_HANDSHAKE
                if pending_disconnects
                    .try_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1))
                    .is_ok() =>
            {
                return Ok(());
            }
            SASL_HANDSHAKE => [correlation_id, b"\0\0\0\0\0\x01\0\x05PLAIN"].concat(),
            SASL_AUTHENTICATE => {
                is_authenticated = request.ends_with(format!("\0etl\0{PASSWORD}").as_bytes());
                let error_fields: &[u8] =
                    if is_authenticated { b"\0\0\xff\xff" } else { b"\0\x3a\0\x0ewrong password" };
                [correlation_id, error_fields, &[0; 4]].concat()
            }
            _ if is_authenticated || api_key == API_VERSIONS => {
                write_frame(&mut broker, &request)?;
                read_frame(&mut broker)?
            }
            _ => return Ok(()),
        };
        // The mock refuses the flexible versions of ApiVersions, so the client retries with version
        // 0.
        if (api_key, version) == (API_VERSIONS, 0) {
            response[9] += 2;
            response.extend([0, SASL_HANDSHAKE, 0, 0, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 0]);
        }

        if let Some(offset) =
            response.windows(broker_address.len()).position(|bytes| bytes == broker_address)
        {
            response.splice(offset..offset + broker_address.len(), encode_address(proxy_port));
        }

        write_frame(&mut client, &response)?;
    }
}

/// Starts the proxy and returns its port. It requires a client certificate, and closes the
/// connection during the next `pending_disconnects` SASL handshakes.
fn start_tls_proxy(broker: String, authority: &Path, pending_disconnects: Arc<AtomicUsize>) -> u16 {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority).unwrap()).unwrap();

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let client_verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(client_verifier.build().unwrap())
        .with_single_cert(
            vec![CertificateDer::from_pem_file(authority.with_file_name("server.pem")).unwrap()],
            PrivateKeyDer::from_pem_file(authority.with_file_name("server.key")).unwrap(),
        );
    let config = Arc::new(config.unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let client = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
            let broker = TcpStream::connect(&broker);
            let pending_disconnects = pending_disconnects.clone();
            std::thread::spawn(move || relay_requests(client, broker?, port, &pending_disconnects));
        }
    });
    port
}

define_tests!(tls_and_sasl_authenticate_both_peers_and_report_failures: with_kcat);
fn tls_and_sasl_authenticate_both_peers_and_report_failures() {
    let cluster = Cluster::start_mock(1, 2);
    let authority = get_server_variable("ROWGATE_TEST_AUTHORITY");
    let directory = create_project();
    let authority = Path::new(&authority);
    let pending_disconnects = Arc::new(AtomicUsize::new(0));
    let port = start_tls_proxy(cluster.brokers.clone(), authority, pending_disconnects.clone());
    cluster.produce_events(0..100);

    let build_check_command = |host: &str, password: &str, trusted_authority: Option<&Path>| {
        let [certificate, key] =
            ["server.pem", "server.key"].map(|name| authority.with_file_name(name));
        let [raw, clean, dead_letter] = ["raw", "clean", "dead"].map(|topic| {
            format!(
                "kafka://{host}:{port}/{topic}?security.protocol=sasl_ssl&ssl.certificate.location={}&ssl.key.location={}\
                &sasl.mechanism=PLAIN&sasl.username=etl&sasl.password=${{SECRET}}",
                certificate.display(),
                key.display()
            )
        });
        let mut command = directory.build_command(&format!(
            "check {raw}&group=g -c c.yaml --out {clean} --rejects {dead_letter}"
        ));
        command.env("SECRET", password).env_remove("SSL_CERT_DIR").env_remove("SSL_CERT_FILE");
        command.envs(trusted_authority.map(|file| ("SSL_CERT_FILE", file)));
        command
    };

    for (host, password, trusted_authority, expected_error) in [
        ("127.0.0.1", PASSWORD, None, "certificate verify failed"),
        ("localhost", PASSWORD, Some(authority), "certificate verify failed"),
        ("127.0.0.1", &format!("{PASSWORD}-2"), Some(authority), "wrong password"),
    ] {
        run_command(&mut build_check_command(host, password, trusted_authority))
            .assert_exit(2, expected_error);
    }

    let process =
        StreamProcess::start(&mut build_check_command("127.0.0.1", PASSWORD, Some(authority)));
    wait_until(|| cluster.read_records("clean").len() == 95);
    // Simulates a broker restart while clients authenticate.
    pending_disconnects.store(8, Ordering::SeqCst);

    let mock = cluster.mock().unwrap();
    mock.broker_down(1).unwrap();
    mock.broker_up(1).unwrap();
    cluster.produce_events(100..200);
    wait_until(|| cluster.read_records("clean").len() >= 190);
    process.terminate().assert_exit(0, "200 records");
    assert_eq!(pending_disconnects.load(Ordering::SeqCst), 0);
    assert_eq!(cluster.count_duplicates(200), 0);
}
