//! Runs a user's program as a subprocess, and kills its process group when the job is cancelled.

use std::{
    io::Write,
    process::{Command, Output, Stdio},
    sync::{Mutex, mpsc},
};

use rowgate_core::lock_mutex;

use super::{cancellation::POLL_INTERVAL, scratch};
use crate::{CancellationToken, Error};

/// The process IDs of the running subprocesses. Each is the leader of its own process group.
static RUNNING_GROUPS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// Cleans up after a termination signal: kills all subprocesses, removes uncommitted and temporary
/// files, and then calls `exit`.
pub fn abort_all_jobs(exit: impl FnOnce()) {
    // The lock is held through `exit`, so that no further subprocess starts.
    let running_groups = lock_mutex(&RUNNING_GROUPS);
    for leader_id in running_groups.iter() {
        kill_group(*leader_id);
    }

    rowgate_io::discard_staged_files(|| {
        scratch::remove_all_directories();
        exit();
    });
}

#[cfg(unix)]
fn kill_group(leader_id: u32) {
    use rustix::process::{Pid, Signal, kill_process_group};

    if let Some(leader) = Pid::from_raw(leader_id as i32) {
        _ = kill_process_group(leader, Signal::KILL);
    }
}

#[cfg(not(unix))]
fn kill_group(leader_id: u32) {
    _ = Command::new("taskkill").args(["/F", "/T", "/PID", &leader_id.to_string()]).output();
}

/// Runs `command` with `input` on its standard input, and collects the outputs that are piped.
///
/// # Errors
///
/// Fails if the program cannot be started, or if `cancellation` is cancelled or expires before the
/// program exits. A nonzero exit status is not an error.
pub fn run_subprocess(
    mut command: Command,
    input: Vec<u8>,
    cancellation: &CancellationToken,
) -> Result<Output, Error> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let program = command.get_program().to_string_lossy().into_owned();

    let mut running_groups = lock_mutex(&RUNNING_GROUPS);
    let mut child = command
        .stdin(Stdio::piped())
        .spawn()
        .map_err(|source| Error::System { context: format!("cannot start {program}"), source })?;
    let leader_id = child.id();
    running_groups.push(leader_id);
    drop(running_groups);

    // Write errors are ignored, because the program may exit without reading its input.
    let stdin = child.stdin.take();
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));

    let result = loop {
        if let Ok(output) = receiver.recv_timeout(POLL_INTERVAL) {
            break output.map_err(|source| Error::System { context: program, source });
        }
        if let Err(error) = cancellation.check_cancelled() {
            kill_group(leader_id);
            break Err(Error::External { context: program, source: error.into() });
        }
    };
    lock_mutex(&RUNNING_GROUPS).retain(|running_id| *running_id != leader_id);
    result
}
