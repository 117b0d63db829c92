//! `dbgtest inspect`: lists the host and device images in a binary, and verifies the debug info.

mod extract;
mod report;
mod statistics;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;

use dbgtest_debuginfo::{ContainerError, find_images, load_kpack_images};
use dbgtest_engine::debug_info::{FileLoader, read_binary};

use self::report::{ImageReport, InspectReport};
pub(super) use self::statistics::{format_line_numbers, format_ratio};

/// The options of `dbgtest inspect`.
#[derive(Debug, Clone, clap::Args)]
pub struct InspectArgs {
    /// An executable, library, archive, object, offload bundle, fatbin, kpack archive or bare GPU image
    pub file: PathBuf,
    /// Check the debug info of every image, and exit 1 on a defect
    #[arg(long)]
    pub verify: bool,
    /// Show the location coverage of each image, kernel and variable
    #[arg(long)]
    pub statistics: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Write each GPU image, decompressed, into this directory
    #[arg(long, value_name = "DIR")]
    pub extract: Option<PathBuf>,
}

/// The reason why a file could not be inspected.
#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    /// The file cannot be read.
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    /// The file, or an embedded container, is malformed.
    #[error("{0}: {1}")]
    Container(PathBuf, ContainerError),
    /// An image would replace a different file.
    #[error(
        "{0} exists and differs from the image, so no image was extracted; remove the file, or \
         pass another directory to --extract"
    )]
    WouldOverwrite(PathBuf),
    /// An image cannot be written.
    #[error("cannot write {0}: {1}")]
    Extract(PathBuf, io::Error),
    /// The report cannot be printed.
    #[error("cannot print the report: {0}")]
    Print(io::Error),
}

/// Prints the report to `out`. Returns `false` if `--verify` found a defect or no debug info, or if
/// `--statistics` could not read an image.
pub fn run_command(args: &InspectArgs, out: &mut dyn Write) -> Result<bool, InspectError> {
    let bytes =
        read_binary(&args.file).map_err(|error| InspectError::Read(args.file.clone(), error))?;
    let mut images = find_images((*bytes).as_ref())
        .map_err(|error| InspectError::Container(args.file.clone(), error))?;
    let loader = FileLoader::new(&args.file);
    // The host image is readable without the archives, so an archive error is a problem of that
    // image.
    let mut kpack_errors = Vec::new();
    for index in 0..images.len() {
        match load_kpack_images(&images[index], &loader) {
            Ok(device_images) => images.extend(device_images),
            Err(error) => kpack_errors.push((index, error)),
        }
    }
    let extracted = match &args.extract {
        Some(directory) => extract::extract_images(&args.file, &images, directory)?,
        None => vec![None; images.len()],
    };
    let create_report = |(image, extracted)| ImageReport::new(image, extracted, &loader, args);
    let mut image_reports: Vec<_> = images.iter().zip(extracted).map(create_report).collect();
    for (index, error) in kpack_errors {
        image_reports[index].add_kpack_error(&error);
    }
    let report = InspectReport::new(&args.file, image_reports, args.verify);
    let lacks_statistics =
        args.statistics && report.images.iter().any(|image| image.statistics.is_none());
    let text = if args.json {
        report.to_json()
    } else {
        table::render_report(&report)
    };
    match out.write_all(text.as_bytes()) {
        // A closed pipe, as with `head`, does not change the exit status.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(InspectError::Print(error)),
        _ => Ok(report.valid != Some(false) && !lacks_statistics),
    }
}
