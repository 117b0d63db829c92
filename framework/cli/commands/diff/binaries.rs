//! Compares the debug info of two binaries, for each architecture.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use dbgtest_debuginfo::{
    CoverageChange, CoverageSnapshot, DebugFiles, FileBytes, Image, find_images, load_kpack_images,
};
use dbgtest_engine::debug_info::{FileLoader, read_binary};
use dbgtest_engine::diagnostic::FileDiagnostic;

use crate::commands::console::{Console, format_count, format_printable_line};
use crate::commands::inspect::{format_line_numbers, format_ratio};

/// The ELF images of a binary.
struct Binary<'a> {
    path: &'a Path,
    loader: FileLoader,
    images: Vec<Image<'a>>,
}

fn create_read_error(path: &Path, cause: impl Display) -> FileDiagnostic {
    FileDiagnostic::new(format!("cannot read {}: {cause}", path.display()))
}

fn read_file(path: &Path) -> Result<FileBytes<'static>, FileDiagnostic> {
    read_binary(path).map_err(|error| create_read_error(path, error))
}

/// Returns the name of the group of images that `image` is compared with.
fn get_target_name<'a>(image: &'a Image) -> &'a str {
    if image.is_gpu() { &image.arch } else { "host" }
}

impl<'a> Binary<'a> {
    fn parse(path: &'a Path, bytes: &'a [u8]) -> Result<Self, FileDiagnostic> {
        let loader = FileLoader::new(path);
        let convert_error = |error| create_read_error(path, error);
        let mut images = find_images(bytes).map_err(convert_error)?;
        for index in 0..images.len() {
            images.extend(load_kpack_images(&images[index], &loader).map_err(convert_error)?);
        }
        images.retain(|image| image.format.is_elf());
        Ok(Self {
            path,
            loader,
            images,
        })
    }

    /// Loads the debug files of each image for `target`.
    fn load_images(&self, target: &str) -> Result<Vec<LoadedImage<'_>>, FileDiagnostic> {
        let mut loaded_images = Vec::new();
        for image in &self.images {
            if get_target_name(image) == target {
                let files = DebugFiles::load(image, &self.loader)
                    .map_err(|problem| self.create_image_error(image, problem))?;
                loaded_images.push((image, files));
            }
        }
        Ok(loaded_images)
    }

    fn create_snapshot<'d>(
        &self,
        images: &'d [LoadedImage<'d>],
    ) -> Result<CoverageSnapshot<'d>, FileDiagnostic> {
        let mut snapshot = CoverageSnapshot::default();
        for (image, files) in images {
            let info = files.parse_units();
            // The functions of a missing `.dwo` file would not be compared.
            if info.has_entries()
                && let Some(message) = info.describe_missing_files().first()
            {
                return Err(self.create_image_error(image, message));
            }
            snapshot
                .add_image(image, &info)
                .map_err(|problem| self.create_image_error(image, problem))?;
        }
        Ok(snapshot)
    }

    fn create_image_error(&self, image: &Image, cause: impl Display) -> FileDiagnostic {
        create_read_error(self.path, format_args!("{image}: {cause}"))
    }
}

type LoadedImage<'a> = (&'a Image<'a>, DebugFiles<'a>);

/// Prints the differences between two binaries, and returns whether the new binary has a loss.
pub(super) fn compare_binaries(
    old_path: &Path,
    new_path: &Path,
    console: &Console,
) -> Result<bool, FileDiagnostic> {
    let old_bytes = read_file(old_path)?;
    let new_bytes = read_file(new_path)?;
    let old = Binary::parse(old_path, (*old_bytes).as_ref())?;
    let new = Binary::parse(new_path, (*new_bytes).as_ref())?;
    let mut compared_targets = Vec::new();
    let mut loss_count = 0;
    let mut lines = Vec::new();
    for target in BTreeSet::from_iter(old.images.iter().map(get_target_name)) {
        let old_images = old.load_images(target)?;
        let old_snapshot = old.create_snapshot(&old_images)?;
        if old_snapshot.is_empty() {
            continue;
        }
        compared_targets.push(target);
        let new_images = new.load_images(target)?;
        let new_snapshot = new.create_snapshot(&new_images)?;
        if new_snapshot.is_empty() {
            loss_count += 1;
            let subject = if new_images.is_empty() {
                "image"
            } else {
                "debug info"
            };
            lines.push(format!("{target}: lost: the new binary has no {subject}"));
            continue;
        }
        let mut changes = old_snapshot.compare_with(&new_snapshot);
        changes.sort_by_key(|change| !change.is_loss());
        for change in changes {
            loss_count += usize::from(change.is_loss());
            let label = if change.is_loss() { "lost" } else { "note" };
            lines.push(format!("{target}: {label}: {}", format_change(&change)));
        }
    }
    if compared_targets.is_empty() {
        let message = format!("{} has no debug info to compare", old_path.display());
        return Err(FileDiagnostic::new(message).with_help("build with -g, and with -G for nvcc"));
    }
    let summary = match loss_count {
        0 => "no loss".to_owned(),
        1 => "1 loss".to_owned(),
        _ => format!("{loss_count} losses"),
    };
    lines.push(format!(
        "{} compared ({}), {summary}",
        format_count(compared_targets.len(), "target"),
        compared_targets.join(", ")
    ));
    let text: String = lines
        .iter()
        .map(|line| format_printable_line(line))
        .collect();
    console.print_line(text.trim_end());
    Ok(loss_count > 0)
}

fn format_change(change: &CoverageChange) -> String {
    match change {
        CoverageChange::VariableLoss {
            function,
            variable,
            old,
            new,
            lines,
        } => {
            let mut text = format!(
                "variable `{variable}` in `{function}`: bytes covered {} -> {}",
                format_ratio(*old),
                new.map_or("no entry".to_owned(), format_ratio)
            );
            if !lines.is_empty() {
                text += &format!("; no location at {}", format_line_numbers(lines));
            }
            text
        }
        CoverageChange::FunctionLoss { function } => {
            format!("function `{function}` has code, but no debug info entry")
        }
        CoverageChange::LineLoss { file, lines } => {
            let lines = format_line_numbers(lines);
            format!("{}: no code at {lines}", file.display())
        }
        CoverageChange::LocationChange {
            function,
            variables,
        } => format!(
            "function `{function}` has identical code, but different locations for `{}`",
            variables.join("`, `")
        ),
        CoverageChange::FunctionRemoved { function } => {
            format!("function `{function}` is not in the new binary")
        }
        CoverageChange::SourceChange { file } => format!(
            "{} was edited, so its lines are not compared",
            file.display()
        ),
    }
}
