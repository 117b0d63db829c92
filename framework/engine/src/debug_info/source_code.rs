//! Reads the line table rows, functions and variables that a binary has for given source files.

use std::path::{Path, PathBuf};

use dbgtest_core::source_path::find_recorded_paths;
use dbgtest_core::stop::TargetKind;
use dbgtest_debuginfo::{FunctionScope, LineRow, Ranges, ScopedVariable};

use super::failure::CheckFailure;
use super::image::LoadedImage;
use super::program::open_program;
use crate::outcome::Outcome;

/// The debug info of one image for a list of source files.
#[derive(Default)]
pub(crate) struct SourceCode {
    /// The rows of each source file, in ascending address order.
    pub rows: Vec<Vec<LineRow>>,
    /// The functions that contain those rows.
    pub functions: Vec<FunctionScope>,
    pub globals: Vec<ScopedVariable>,
}

/// Returns the source files that have code in the host image of the binary at `path`.
pub(crate) fn list_host_sources(path: &Path) -> Result<Vec<PathBuf>, Box<Outcome>> {
    open_program(path, |program| {
        let mut files = Vec::new();
        for image in program.get_images(TargetKind::Host) {
            let list_files = |image: &LoadedImage| {
                Ok::<_, CheckFailure>(image.require_entries()?.list_source_files()?)
            };
            if let Ok(Ok(image_files)) = program.load_image(image, list_files) {
                files.extend(image_files);
            }
        }
        files
    })
}

/// Returns the debug info for `files` of each image for `target_kind` in the binary at `path`. An
/// image is omitted if its architecture is not `chip`, or if its debug info is unreadable.
pub(crate) fn read_source_code(
    path: &Path,
    target_kind: TargetKind,
    chip: Option<&str>,
    files: &[PathBuf],
) -> Result<Vec<SourceCode>, Box<Outcome>> {
    open_program(path, |program| {
        let mut images = program.get_images(target_kind);
        let has_chip = |arch: String| chip.is_some_and(|chip| arch.starts_with(chip));
        // A GPU can also run the code of a compatible architecture.
        if images.iter().any(|image| has_chip(image.arch.to_string())) {
            images.retain(|image| has_chip(image.arch.to_string()));
        }
        let mut codes = Vec::new();
        for image in images {
            if let Ok(Ok(code)) = program.load_image(image, |image| read_image(image, files)) {
                codes.push(code);
            }
        }
        codes
    })
}

fn read_image(image: &LoadedImage, files: &[PathBuf]) -> Result<SourceCode, CheckFailure> {
    let debug_info = image.require_entries()?;
    let recorded_paths = image.get_recorded_paths();
    let mut rows = Vec::new();
    for file in files {
        let paths = find_recorded_paths(file, &recorded_paths);
        rows.push(debug_info.find_line_rows(|path| paths.contains(&path))?);
    }
    let addresses: Ranges = rows
        .iter()
        .flatten()
        .map(|row| row.addresses.clone())
        .collect();
    Ok(SourceCode {
        rows,
        functions: debug_info.list_function_scopes(&addresses)?,
        globals: debug_info.list_global_variables()?,
    })
}
