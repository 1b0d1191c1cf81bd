//! Runs Python rules in a pool of long-lived worker processes, one for each concurrent call.
//!
//! `worker.py` is the other end of the protocol, and describes it.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    time::Duration,
};

use rowgate_core::{FunctionSpec, PythonFunction, PythonRuntime, lock_mutex};

/// The minimum timeout for a worker to start. Importing a large library can take longer than a
/// rule's timeout for one record.
const MIN_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// The longest interval between a worker's heartbeats, excluding the time spent on one record.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);

/// The index of each failing record in a batch, and the reason if the function returned one.
type Failures = Vec<(usize, Option<String>)>;

/// The Python source of the worker, for a program that runs rules in an embedded interpreter.
pub const WORKER_SOURCE: &str = include_str!("worker.py");

static DEFAULT_INTERPRETER: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Sets the interpreter for the rules and code blocks of this process that do not name one.
///
/// The Python package calls this, so that they run in the caller's environment.
pub fn set_default_interpreter(interpreter: Option<PathBuf>) {
    *lock_mutex(&DEFAULT_INTERPRETER) = interpreter;
}

/// Returns the first that is set of `explicit_path`, the [default](set_default_interpreter), the
/// interpreter of the active virtual environment, and `python3`.
pub fn resolve_interpreter(explicit_path: Option<&Path>) -> PathBuf {
    if let Some(path) = explicit_path {
        return path.to_owned();
    }
    if let Some(path) = &*lock_mutex(&DEFAULT_INTERPRETER) {
        return path.clone();
    }
    if let Some(environment) = std::env::var_os("VIRTUAL_ENV") {
        let executable = if cfg!(windows) { "Scripts/python" } else { "bin/python" };
        return Path::new(&environment).join(executable);
    }
    "python3".into()
}

/// Parses a worker's response to one batch into the indexes and reasons of the failing records.
///
/// # Errors
///
/// Returns the worker's message if the function failed for the batch as a whole.
pub fn parse_worker_response(line: &str) -> Result<Failures, String> {
    if let Ok(failures) = serde_json::from_str(line) {
        return Ok(failures);
    }
    let message = serde_json::from_str(line);
    Err(message.unwrap_or_else(|_| "sent a response that cannot be parsed".to_owned()))
}

/// Loads functions in subprocesses of this interpreter. `None` selects the default interpreter.
pub(crate) struct Interpreter(pub Option<PathBuf>);

impl PythonRuntime for Interpreter {
    fn load(&self, spec: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        let interpreter = resolve_interpreter(self.0.as_deref());
        // Starting one worker immediately reports import errors when the contract is compiled.
        let idle_workers = Mutex::new(vec![Worker::spawn(&interpreter, &spec)?]);
        Ok(Arc::new(WorkerPool { interpreter, spec, idle_workers }))
    }
}

struct WorkerPool {
    interpreter: PathBuf,
    spec: FunctionSpec,
    idle_workers: Mutex<Vec<Worker>>,
}

impl PythonFunction for WorkerPool {
    fn call(&self, request: Vec<u8>) -> Result<Failures, String> {
        let idle_worker = lock_mutex(&self.idle_workers).pop();
        let mut worker = match idle_worker {
            Some(worker) => worker,
            None => Worker::spawn(&self.interpreter, &self.spec)?,
        };

        let failures = worker
            .send_request(request, self.spec.timeout)
            .map_err(|message| format!("the Python rule {} {message}", self.spec.name))?;
        lock_mutex(&self.idle_workers).push(worker);
        Ok(failures)
    }
}

struct Worker {
    process: Child,
    requests: Sender<Vec<u8>>,
    responses: Receiver<String>,
}

impl Worker {
    /// Starts a worker, and waits until it has imported the function of `spec`.
    fn spawn(interpreter: &Path, spec: &FunctionSpec) -> Result<Self, String> {
        tracing::debug!(interpreter = %interpreter.display(), function = spec.name, "starting a Python worker");
        let contract_directory =
            Path::new(&spec.contract_location).parent().unwrap_or(Path::new(""));
        let mut process = Command::new(interpreter)
            .args(["-c", WORKER_SOURCE, &spec.name])
            .arg(contract_directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| {
                let interpreter = interpreter.display();
                format!("cannot start {interpreter}: {error}; set --python to another interpreter")
            })?;

        // Each pipe has its own thread, so that every wait on a hung process can time out.
        let stdin = process.stdin.take().expect("stdin is piped");
        let stdout = process.stdout.take().expect("stdout is piped");
        let (requests, request_receiver) = channel();
        let (response_sender, responses) = channel();
        std::thread::spawn(move || write_requests(request_receiver, stdin));
        std::thread::spawn(move || read_responses(stdout, response_sender));

        let mut worker = Self { process, requests, responses };
        let setup_request = spec.to_setup_json().into_bytes();
        let import_failures = worker
            .send_request(setup_request, spec.timeout.max(MIN_STARTUP_TIMEOUT))
            .map_err(|message| format!("importing {} {message}", spec.name))?;
        if let Some((_, reason)) = import_failures.first() {
            let reason = reason.as_deref().unwrap_or_default();
            return Err(format!("{} cannot be imported: {reason}", spec.name));
        }
        Ok(worker)
    }

    /// Sends `request` and waits for the response. Each heartbeat restarts `timeout`.
    fn send_request(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Failures, String> {
        // If the process has exited, the receive below reports it.
        _ = self.requests.send(request);
        loop {
            match self.responses.recv_timeout(timeout + HEARTBEAT_INTERVAL) {
                // An empty line is a heartbeat.
                Ok(line) if line.is_empty() => {}
                Ok(line) => return parse_worker_response(&line),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(format!("exceeded its `timeout` of {} s", timeout.as_secs()));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(format!("terminated its worker process ({})", self.kill_process()));
                }
            }
        }
    }

    /// Kills and reaps the process, and returns its exit status as text.
    fn kill_process(&mut self) -> String {
        _ = self.process.kill();
        match self.process.wait() {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill_process();
    }
}

fn write_requests(requests: Receiver<Vec<u8>>, mut stdin: ChildStdin) -> io::Result<()> {
    for request in requests {
        writeln!(stdin, "{}", request.len())?;
        stdin.write_all(&request)?;
    }
    Ok(())
}

fn read_responses(stdout: ChildStdout, responses: Sender<String>) {
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        if responses.send(line).is_err() {
            break;
        }
    }
}
