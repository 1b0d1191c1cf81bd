//! A replaced output file keeps its permissions, and a directory is refused as an output.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Command,
};

use crate::harness::{TestDirectory, run_command};

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[
        ("c.yaml", "fields: {id: int}"),
        ("in.csv", "id\n1\n"),
        ("out.csv", "previous"),
    ])
}

#[test]
fn directory_output_is_refused() {
    let directory = create_directory();

    for output in ["out/", "out/.", "out.csv/"] {
        directory
            .run_check("in.csv", &["--out", output])
            .assert_exit(2, "the output path is a directory");
    }

    assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv", "out.csv"]);
    assert_eq!(directory.read_file("out.csv"), "previous");
}

#[test]
fn replaced_file_keeps_its_owner_and_group() {
    let directory = create_directory();
    let path = directory.path().join("out.csv");
    // Root can set any owner and group. Another user can set one of its supplementary groups.
    if path.metadata().unwrap().uid() == 0 {
        chown(&path, Some(12_345), Some(23_456)).unwrap();
    } else {
        let groups = run_command(Command::new("id").arg("-G")).stdout;
        chown(&path, None, groups.split_whitespace().last().unwrap().parse().ok()).unwrap();
    }

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();

    let get_access = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let expected = get_access();
    directory.run_check("in.csv", &["--out", "out.csv"]).assert_exit(0, "");
    assert_eq!(directory.read_file("out.csv"), "id\n1\n");
    assert_eq!(get_access(), expected);
}

#[cfg(target_os = "linux")]
#[test]
fn replaced_file_keeps_its_acl_and_inherits_none() {
    // The kernel's format: a version, then the tag, permissions and id of each entry. User 12345 may read.
    const PRELUDE: &str = "import os, struct
entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
name = 'system.posix_acl_access'";
    let directory = create_directory();
    directory.write_file("inheriting/out.csv", "previous");
    let run_python = |script: &str| {
        let mut command = Command::new("python3");
        command.current_dir(directory.path()).args(["-c", &format!("{PRELUDE}\n{script}")]);
        run_command(&mut command).assert_exit(0, "").stdout
    };
    run_python(
        "os.setxattr('out.csv', name, acl); os.setxattr('inheriting', 'system.posix_acl_default', acl)",
    );

    for output in ["out.csv", "inheriting/out.csv"] {
        directory.run_check("in.csv", &["--out", output]).assert_exit(0, "");
    }

    let script =
        "print(os.getxattr('out.csv', name) == acl, name in os.listxattr('inheriting/out.csv'))";
    assert_eq!(run_python(script), "True False\n");
}
