//! Consumer group membership and rebalancing.

use std::time::Duration;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::Cluster;
use crate::{
    servers::open_sqlite,
    streams::{StreamProcess, create_project, fetch_metric, find_free_port, wait_until},
    web::run_curl,
};

define_tests!(two_members_share_a_topic_load_micro_batches_and_drain_on_sigterm: with_kcat);
fn two_members_share_a_topic_load_micro_batches_and_drain_on_sigterm() {
    let cluster = Cluster::start(4);
    let directory = create_project();
    let table = open_sqlite(&directory, "shop.db");
    table.run_sql("create table t (id integer, kind text)");

    let members = [(); 2].map(|()| {
        let port = find_free_port();
        let arguments = format!(
            "check {} -c c.yaml --out {} --rejects bad.jsonl --commit-every 200ms --metrics {port}",
            cluster.format_input_url(),
            table.format_table_url("t")
        );
        (port, StreamProcess::start(&mut directory.build_command(&arguments)))
    });

    wait_until(|| {
        members.iter().all(|(port, _)| fetch_metric(*port, "rowgate_lag_messages") == Some(0))
    });
    cluster.produce_events(0..1_000);

    let collect_nonzero_metrics = |name| {
        members
            .iter()
            .filter_map(|(port, _)| fetch_metric::<usize>(*port, name).filter(|count| *count > 0))
            .collect::<Vec<_>>()
    };
    wait_until(|| {
        collect_nonzero_metrics("rowgate_records_total{outcome=\"valid\"}").iter().sum::<usize>()
            == 950
    });
    wait_until(|| {
        collect_nonzero_metrics("rowgate_rule_failures_total{rule=\"kind.one_of\"}")
            .iter()
            .sum::<usize>()
            == 50
    });
    assert_eq!(collect_nonzero_metrics("rowgate_records_total{outcome=\"valid\"}").len(), 2);
    assert_eq!(
        run_curl(&format!("http://127.0.0.1:{}/health", members[0].0), &[]),
        "ok\n".to_owned()
    );
    assert_eq!(table.run_sql("select count(distinct id) || '/' || count(*) from t"), ["950/950"]);

    for (_, member) in members {
        member.terminate().assert_exit(0, "PASSED");
    }

    let rejects: String = directory
        .list_file_names()
        .iter()
        .filter(|name| name.starts_with("bad"))
        .map(|name| directory.read_file(name))
        .collect();
    assert_eq!(rejects.matches("\"_source\"").count(), 50);
    cluster.produce_events(1..2);
    directory
        .run(&format!("{} --until-end", cluster.format_check()))
        .assert_exit(0, "1 record, all valid");
}

/// With these options, offsets are committed only at a rebalance or at the end of the run.
const NO_COMMITS: &str = "--commit-every 1h --window 1h";

define_tests!(member_commits_before_its_partition_is_revoked: with_kcat);
fn member_commits_before_its_partition_is_revoked() {
    let cluster = Cluster::start(4);
    let directory = create_project();
    // Unlike a real broker, the mock refuses offset commits during an eager rebalance.
    let strategy =
        cluster.mock().map_or("", |_| "&partition.assignment.strategy=cooperative-sticky");
    let arguments = format!("{} {NO_COMMITS}", cluster.format_check_with_properties(strategy));
    cluster.produce_events(0..1_000);

    let first_member = StreamProcess::start(&mut directory.build_command(&arguments));
    wait_until(|| cluster.read_records("clean").len() == 950);
    directory
        .run(&format!("{} --until-end", cluster.format_check_with_properties(strategy)))
        .assert_exit(0, "0 records");
    cluster.produce_events(1_000..2_000);
    wait_until(|| cluster.read_records("clean").len() >= 1_900);
    first_member.terminate().assert_exit(0, "2,000 records");
    assert_eq!(cluster.count_duplicates(2_000), 0);
}

define_tests!(evicted_member_writes_no_duplicates_and_passes_unique: with_kcat);
fn evicted_member_writes_no_duplicates_and_passes_unique() {
    let cluster = Cluster::start_mock(1, 4);
    let directory = create_project();
    directory.write_file("c.yaml", "fields: {id: {type: int, unique: true}}");
    cluster.produce_events(0..1_000);

    let arguments = format!("{} {NO_COMMITS} --horizon 1h", cluster.format_check());
    let process = StreamProcess::start(&mut directory.build_command(&arguments));
    wait_until(|| cluster.read_records("clean").len() == 1_000);

    let errors = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION];
    cluster.mock().unwrap().request_errors(RDKafkaApiKey::Heartbeat, &errors);
    std::thread::sleep(Duration::from_secs(1));
    cluster.produce_events(1_000..2_000);
    wait_until(|| cluster.read_records("clean").len() >= 2_000);
    process.terminate().assert_exit(0, "2,000 records, all valid");
    directory.write_file("c.yaml", "{fields: {id: {type: int}}, allow_empty: true}");
    directory.run(&format!("{} --until-end", cluster.format_check())).assert_exit(0, "0 records");
}

define_tests!(group_join_delay_is_excluded_from_the_first_window: with_kcat);
fn group_join_delay_is_excluded_from_the_first_window() {
    let cluster = Cluster::start_mock(1, 1);
    let directory = create_project();
    directory.write_file("c.yaml", "{fields: {id: {type: int}}, rules: [{dataset: count(*) > 0}]}");
    cluster.produce_events(0..10);

    // The mock delays a group's first join by 3 seconds.
    let process = StreamProcess::start(
        &mut directory.build_command(&format!("{} --window 2500ms", cluster.format_check())),
    );
    wait_until(|| cluster.read_records("clean").len() == 10);
    process.terminate().assert_exit(0, "10 records");
}
