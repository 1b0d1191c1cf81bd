//! A file that changes during the read is an error, on every reader path.

use std::{
    fs::{self, File},
    io::{Read, Write},
    process::Command,
};

use super::fixtures::{WRITABLE_FORMATS, convert_records, get_path};
use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers::get_bucket_url,
};

const CONTRACT: &str = "fields: {id: int, note: string}";
const MODIFIED: &str = "was modified during the read";

/// Builds JSON Lines that exceed the pipe buffer.
fn build_records() -> String {
    (0..600).map(|id| format!("{{\"id\":{id},\"note\":\"{}\"}}\n", "x".repeat(1_000))).collect()
}

/// Runs `modify` while the check is blocked on its full standard output.
fn check_while_modifying(command: &mut Command, modify: impl FnOnce()) -> CommandOutput {
    let mut child =
        command.args(["-c", "c.yaml", "--threads=1", "--out=-?format=jsonl"]).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    modify();

    let mut output = child.wait_with_output().unwrap();
    output.stdout.clear();
    output.into()
}

/// Runs `modify` when the job opens the named pipe `pipe_name`, and then sends `text` through it.
fn run_while_modifying(
    directory: &TestDirectory,
    arguments: &str,
    (pipe_name, text): (&str, &'static str),
    modify: impl FnOnce() + Send + 'static,
) -> CommandOutput {
    let pipe_path = get_path(directory, pipe_name);
    run_command(Command::new("mkfifo").arg(&pipe_path)).assert_exit(0, "");
    std::thread::spawn(move || {
        let mut pipe = File::options().write(true).open(pipe_path).unwrap();
        modify();
        pipe.write_all(text.as_bytes()).unwrap();
    });
    directory.run(arguments)
}

fn truncate_file(path: &std::path::Path, length: u64) {
    File::options().write(true).open(path).unwrap().set_len(length).unwrap();
}

#[test]
fn truncation_is_an_error_in_every_format() {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);
    let record = format!("<r><id>1</id><note>{}</note></r>", "x".repeat(1_000));
    directory.write_file("in.xml", format!("<all>{}</all>", record.repeat(600)));

    for format in WRITABLE_FORMATS {
        convert_records(&directory, CONTRACT, &build_records(), &format!("in.{format}"));
    }

    for format in WRITABLE_FORMATS.into_iter().chain(["xml"]) {
        let name = format!("in.{format}");
        let selector = if format == "xml" { "#r" } else { "" };
        let mut command = directory.build_command(&format!("check {name}{selector}"));
        check_while_modifying(&mut command, || truncate_file(&get_path(&directory, &name), 0))
            .assert_exit(2, &format!("{name}: the file {MODIFIED}"));
    }
}

#[test]
fn rewrite_of_the_same_size_is_an_error() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", CONTRACT), ("in.jsonl", &build_records())]);
    let rewrite = || directory.write_file("in.jsonl", build_records().replace('x', "y"));
    check_while_modifying(&mut directory.build_command("check in.jsonl"), rewrite)
        .assert_exit(2, MODIFIED);
}

#[test]
fn truncation_of_redirected_standard_input_is_an_error() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", CONTRACT), ("in.jsonl", &build_records())]);
    let path = get_path(&directory, "in.jsonl");
    let mut command = directory.build_command("check - --format jsonl");
    command.stdin(File::open(&path).unwrap());
    check_while_modifying(&mut command, || truncate_file(&path, 0)).assert_exit(2, MODIFIED);
}

#[test]
fn replacement_by_a_rename_leaves_the_open_file_readable() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", CONTRACT),
        ("in.jsonl", &build_records()),
        ("new", ""),
    ]);
    let rename =
        || fs::rename(get_path(&directory, "new"), get_path(&directory, "in.jsonl")).unwrap();
    check_while_modifying(&mut directory.build_command("check in.jsonl"), rename)
        .assert_exit(0, "600 records, all valid");
}

#[test]
fn truncation_after_the_listing_is_an_error_in_every_job() {
    let pipeline = "stages:\n- {id: gate, component: check, config: {data: in/, contract: c.yaml}}";

    for arguments in [
        "check in/ -c c.yaml --out out.csv",
        "check other.csv -c references.yaml --out out.csv",
        "diff in/ other.csv --key id",
        "infer in/",
        "run p.yaml",
    ] {
        let directory = TestDirectory::with_files(&[
            ("c.yaml", "fields: {id: int}"),
            ("references.yaml", "fields: {id: int}\nrules:\n- references: {fields: [id], in: in/}"),
            ("p.yaml", pipeline),
            ("other.csv", "id\n1\n2\n"),
        ]);
        directory.write_file("in/b.csv", "id\n2\n3\n");
        let path = get_path(&directory, "in/b.csv");
        let output =
            run_while_modifying(&directory, arguments, ("in/a.csv", "id\n1\n"), move || {
                truncate_file(&path, 5)
            });
        output.assert_exit(2, &format!("in/b.csv: the file {MODIFIED}"));
        assert!(!get_path(&directory, "out.csv").exists());
    }
}

define_tests!(object_replaced_after_the_listing_is_an_error: with_s3);
fn object_replaced_after_the_listing_is_an_error() {
    let bucket = get_bucket_url();

    for (format, input) in [("csv", "b.csv"), ("parquet", "")] {
        let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int}")]);
        let object = format!("{bucket}/replaced-{format}/b.{format}");
        convert_records(&directory, "fields: {id: int}", "{\"id\":2}\n{\"id\":3}", &object);

        let arguments = format!("check a.csv {bucket}/replaced-{format}/{input} -c c.yaml");
        let replace = move || {
            convert_records(&TestDirectory::new(), "fields: {id: int}", "{\"id\":2}", &object)
        };
        run_while_modifying(&directory, &arguments, ("a.csv", "id\n1\n"), replace)
            .assert_exit(2, &format!("b.{format}: the object {MODIFIED}"));
    }
}
