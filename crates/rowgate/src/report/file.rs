//! The file of a report, which is opened before the job runs and committed atomically after it.

use std::sync::Arc;

use rowgate_core::Contract;
use rowgate_io::{Format, Input, Location, ReadSettings, Reservation, Target, ensure_not_reserved};

use super::Report;
use crate::{Error, Loader};

enum ReportFormat {
    Html,
    Junit,
    Markdown,
    Json,
}

impl ReportFormat {
    fn from_location(location: &Location) -> Result<Self, Error> {
        let name = location.endpoint.to_string().to_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "html" | "htm" => Ok(Self::Html),
            "xml" => Ok(Self::Junit),
            "md" => Ok(Self::Markdown),
            "json" => Ok(Self::Json),
            _ => Err(Error::InvalidUsage(format!(
                "--report must be a file whose name ends in .html, .xml, .md or .json, not {location}"
            ))),
        }
    }
}

/// An open report file. While it exists, no job of this process can read or write its location.
pub struct ReportFile {
    target: Target,
    reservation: Arc<Reservation>,
    format: ReportFormat,
}

impl ReportFile {
    /// Opens a report at `location`, in the format that its extension implies.
    ///
    /// `job_locations` are the known inputs and outputs of the job. They are checked here, so that
    /// the report cannot overwrite them even if the job fails before it opens them.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidUsage`] for an unknown extension, and [`Error::Io`] if `location` cannot be
    /// written or is one of `job_locations`.
    pub fn open(location: &Location, job_locations: &[Location]) -> Result<Self, Error> {
        let format = ReportFormat::from_location(location)?;
        let mut settings = ReadSettings::new(&Loader::default().compile(Contract::default())?);
        settings.format = Some(Format::Json);
        let target = Target::open(location)?;
        let reservation = Reservation::new("--report", location.clone());

        for job_location in job_locations {
            ensure_not_reserved(job_location)?;
            // Opening a glob or a directory checks each of its files against the reservation. The
            // job reports any other error.
            if job_location.path().is_some()
                && let Err(error) =
                    Input::open(std::slice::from_ref(job_location), settings.clone())
                && reservation.has_conflict()
            {
                return Err(error.into());
            }
        }
        Ok(Self { target, reservation, format })
    }

    /// Renders and commits `report`. For a `.json` file, `render_json` supplies the content instead.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidUsage`] if the job tried to use the report's location, and [`Error::Io`] if
    /// the write fails.
    pub fn write(mut self, report: &Report, render_json: &dyn Fn() -> String) -> Result<(), Error> {
        if self.reservation.has_conflict() {
            return Err(Error::InvalidUsage(format!(
                "no report was written to {}, because the job uses it; set --report to \
                 another file",
                self.target.name
            )));
        }

        let content = match self.format {
            ReportFormat::Html => report.to_html(),
            ReportFormat::Junit => report.to_junit(),
            ReportFormat::Markdown => report.to_markdown(),
            ReportFormat::Json => render_json() + "\n",
        };
        self.target.write_bytes(content.as_bytes())?;
        self.target.prepare_commit()?;
        Ok(self.target.commit()?)
    }

    /// Writes the report of the job `name`, which could not run because of `error`.
    ///
    /// # Errors
    ///
    /// Those of [`write`](Self::write).
    pub fn write_error(self, error: &Error, name: &str) -> Result<(), Error> {
        self.write(&Report::from_error(error, name), &|| error.to_json().to_string())
    }
}
