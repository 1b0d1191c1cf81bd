//! Checks uploaded files. Their records are retained temporarily, and only counts are recorded.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use futures_util::StreamExt;
use rowgate::{
    Check, Error, Format, Loader, Location, Plan, SourceFile, report::FailureSampler,
    runtime::scratch::ScratchDirectory,
};
use rowgate_core::formatting::format_thousands;
use rowgate_orchestration::{CheckJob, Store, StoreLoader, build_check_report};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    fs::File,
    io::{AsyncWriteExt, BufWriter},
};
use tokio_util::io::ReaderStream;

use super::{
    extract::{ApiPath, ApiQuery},
    route::QueryParameter,
};
use crate::{
    app::{App, AppState, MAX_CONCURRENT_UPLOADS},
    error::ApiError,
    gate_cache::load_stored_contract,
    upload_cache::UploadOutputs,
};

const DEFAULT_FILENAME: &str = "records.json";
const MAX_FILENAME_CHARACTERS: usize = 50;
const UPLOAD_BUFFER_BYTES: usize = 1 << 20;
const DOWNLOAD_BUFFER_BYTES: usize = 256 << 10;

/// Documents the fields of [`CheckParameters`].
pub const QUERY_PARAMETERS: &[QueryParameter] = &[
    QueryParameter::string("contract", "The name of a stored contract or validation"),
    QueryParameter::string(
        "validation",
        "A validation as JSON, instead of `contract`. The check is not recorded.",
    ),
    QueryParameter::string(
        "filename",
        "The file's name, whose extension sets the format. The default is records.json.",
    ),
    QueryParameter::string("part", "The selector that follows # in a location, such as a sheet"),
    QueryParameter::string(
        "threshold",
        "Overrides the contract's threshold. The check is not recorded.",
    ),
];

#[derive(Deserialize)]
pub struct CheckParameters {
    contract: Option<String>,
    validation: Option<String>,
    filename: Option<String>,
    part: Option<String>,
    threshold: Option<String>,
}

/// A file that has been received completely.
struct Upload {
    path: PathBuf,
    /// Contains the file and the outputs of its check.
    directory: ScratchDirectory,
}

/// `POST /api/checks`
pub async fn create_check(
    app: AppState,
    ApiQuery(parameters): ApiQuery<CheckParameters>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    let content_length = headers.get(header::CONTENT_LENGTH);
    if let Some(length) = content_length.and_then(|value| value.to_str().ok()?.parse().ok()) {
        check_upload_size(length, app.max_upload_bytes)?;
    }

    let filename = sanitize_filename(parameters.filename.as_deref().unwrap_or(DEFAULT_FILENAME));
    if Location::from_path(filename.clone().into()).resolve_format(None).is_none() {
        return Err(ApiError::bad_request(format!(
            "the `filename` `{filename}` has no extension of a known format, such as .csv"
        )));
    }

    let Ok(_permit) = app.upload_permits.try_acquire() else {
        let message = format!("{MAX_CONCURRENT_UPLOADS} uploads are in progress; try again later");
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message));
    };
    let upload = receive_upload(&app, &filename, body).await?;
    app.run_blocking(move |app, store| check_upload(app, store, &parameters, upload).map(Json))
        .await
}

/// `GET /api/checks/{id}/{part}`
pub async fn download_output(
    app: AppState,
    ApiPath((id, part)): ApiPath<(String, String)>,
) -> Result<impl IntoResponse, ApiError> {
    let Some(outputs) = app.uploads.get(&id) else {
        return Err(ApiError::not_found(format!(
            "there is no check `{id}`, or its files have expired; upload the file again"
        )));
    };
    let path = match part.as_str() {
        "report" => outputs.report,
        "clean" => outputs.clean,
        "rejects" => outputs.rejects,
        _ => {
            let message = format!("there is no output `{part}`; expected report, clean or rejects");
            return Err(ApiError::not_found(message));
        }
    };
    let file = File::open(&path).await.map_err(|_| {
        ApiError::not_found(
            "a check that failed publishes no clean records; lower `threshold` to get them",
        )
    })?;

    let extension = path.extension().unwrap_or_default().display();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{part}.{extension}\"")),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, DOWNLOAD_BUFFER_BYTES))))
}

fn check_upload_size(size_bytes: u64, max_bytes: u64) -> Result<(), ApiError> {
    if size_bytes > max_bytes {
        return Err(ApiError::payload_too_large(format!(
            "an upload is limited to {} bytes; raise the limit with `rowgate serve --max-upload`",
            format_thousands(max_bytes)
        )));
    }
    Ok(())
}

/// Reduces `filename` to a short name that has no directory and no glob characters.
fn sanitize_filename(filename: &str) -> String {
    let base_name = filename.rsplit(['/', '\\']).next().unwrap_or_default();
    // Keep the end of a long name, which has the extension.
    let skipped_count = base_name.chars().count().saturating_sub(MAX_FILENAME_CHARACTERS);
    let sanitized: String = base_name
        .chars()
        .skip(skipped_count)
        .map(|character| {
            let is_safe = character.is_alphanumeric() || "-_. ()".contains(character);
            if is_safe { character } else { '_' }
        })
        .collect();
    sanitized.trim_start_matches('.').to_owned()
}

/// Streams `body` to a file called `filename` in a new temporary directory.
async fn receive_upload(app: &App, filename: &str, body: Body) -> Result<Upload, ApiError> {
    let to_error = |source| build_temp_file_error(app, source);
    let directory = ScratchDirectory::new(app.resources().temp_dir());
    let input_directory = directory.allocate_path("in")?;
    tokio::fs::create_dir(&input_directory).await.map_err(to_error)?;

    let path = input_directory.join(filename);
    let file = File::create(&path).await.map_err(to_error)?;
    let mut writer = BufWriter::with_capacity(UPLOAD_BUFFER_BYTES, file);
    let mut chunks = body.into_data_stream();
    let mut size_bytes = 0;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk
            .map_err(|error| ApiError::bad_request(format!("the upload is incomplete: {error}")))?;
        size_bytes += chunk.len() as u64;
        check_upload_size(size_bytes, app.max_upload_bytes)?;
        writer.write_all(&chunk).await.map_err(to_error)?;
    }
    writer.flush().await.map_err(to_error)?;
    Ok(Upload { path, directory })
}

fn build_temp_file_error(app: &App, source: io::Error) -> Error {
    Error::TempFile { directory: app.resources().temp_dir(), source }
}

/// Checks `upload`, retains its outputs, and returns the response body.
///
/// An upload is exploratory, so it triggers no actions.
fn check_upload(
    app: &App,
    store: &Store,
    parameters: &CheckParameters,
    upload: Upload,
) -> Result<Value, Error> {
    let plan = compile_contract(app.loader(), store, parameters)?;
    let name = plan.contract.name.as_deref().or(parameters.contract.as_deref()).unwrap_or("Trial");
    let threshold = parameters.threshold.as_deref().map(str::parse).transpose();

    let mut input = Location::from_path(upload.path.clone());
    input.selector.clone_from(&parameters.part);
    let outputs = allocate_outputs(&upload.directory, &input)?;
    let sampler = Arc::<FailureSampler>::default();
    let check = Check {
        out: Some(Location::from_path(outputs.clean.clone())),
        rejects: Some(Location::from_path(outputs.rejects.clone())),
        threshold: threshold.map_err(Error::InvalidUsage)?,
        watchers: vec![sampler.clone()],
        resources: app.resources().clone(),
        ..Check::new(vec![input])
    };

    let is_recorded = parameters.contract.is_some() && parameters.threshold.is_none();
    let job =
        CheckJob { command: is_recorded.then_some("upload"), ..CheckJob::new(Some(store), name) };
    let recorded = job.run(&plan, Ok(check), |check| {
        let result = check.run(&plan);
        _ = std::fs::remove_file(&upload.path);
        result
            .map_err(|error| Error::InvalidUsage(strip_directory(&error.to_string(), &upload.path)))
    })?;

    let inputs = [upload.path.display().to_string()];
    let html = build_check_report(&recorded, name, &inputs, &sampler).to_html();
    std::fs::write(&outputs.report, strip_directory(&html, &upload.path))
        .map_err(|source| build_temp_file_error(app, source))?;

    let mut response: Value =
        serde_json::from_str(&strip_directory(&json!(recorded).to_string(), &upload.path))
            .map_err(|error| Error::Internal(format!("the check's result is not JSON: {error}")))?;
    response["id"] = json!(app.uploads.insert(outputs, upload.directory));
    response["run"] = json!(recorded.run_id);
    Ok(response)
}

fn compile_contract(
    loader: &Loader,
    store: &Store,
    parameters: &CheckParameters,
) -> Result<Plan, Error> {
    let source = match (&parameters.contract, &parameters.validation) {
        (Some(name), None) => load_stored_contract(name, store)?,
        (None, Some(text)) => {
            let component = SourceFile { name: "validation".to_owned(), text: text.clone() };
            Loader::bundle_stored_schema(component, store)?
        }
        _ => {
            let message = "set exactly one of the query parameters `contract` and `validation`";
            return Err(Error::InvalidUsage(message.to_owned()));
        }
    };
    loader.compile(loader.parse_contract(&source, &*loader.build_host().resolver)?)
}

/// Allocates the paths of the outputs, in the format of `input` if possible, or else as JSON Lines.
fn allocate_outputs(
    directory: &ScratchDirectory,
    input: &Location,
) -> Result<UploadOutputs, Error> {
    let extension = match input.resolve_format(None) {
        Some(Format::Csv) => "csv",
        Some(Format::Tsv) => "tsv",
        Some(Format::Excel) => "xlsx",
        Some(Format::Parquet) => "parquet",
        _ => "jsonl",
    };
    Ok(UploadOutputs {
        report: directory.allocate_path("html")?,
        clean: directory.allocate_path(extension)?,
        rejects: directory.allocate_path(extension)?,
    })
}

/// Removes the temporary directory of `path` from `text`, which leaves the client's own file name.
fn strip_directory(text: &str, path: &Path) -> String {
    text.replace(&format!("{}/", path.parent().unwrap_or(path).display()), "")
}
