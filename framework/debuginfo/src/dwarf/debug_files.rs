//! Loading of debug info stored outside the image: separate debug files, supplementary files and
//! split DWARF.

use std::collections::HashSet;

use object::Object;

use super::Problem;
use super::file::{DebugFile, FileBytes, parse_elf};
use super::units::DebugInfo;
use crate::image::Image;

/// A request for a file that an image refers to. Paths are as the compiler or linker recorded them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DebugFileRequest<'a> {
    /// The debug file with the given build ID.
    BuildId(&'a [u8]),
    /// The separate debug file that `.gnu_debuglink` names.
    DebugLink(&'a [u8]),
    /// The supplementary file created by `dwz`.
    Supplementary {
        /// The recorded path of the supplementary file.
        path: &'a [u8],
        /// The name of the referring separate debug file, or `None` if the image is the referrer.
        referrer: Option<&'a str>,
    },
    /// A `.dwo` file.
    Split {
        /// The unit's `DW_AT_comp_dir`.
        compilation_directory: &'a [u8],
        /// The path relative to the compilation directory.
        path: &'a [u8],
    },
    /// The image's `.dwp` package.
    Package,
}

/// A candidate file that a loader returns for a request.
pub struct SeparateDebugFile {
    /// The file's name in messages.
    pub name: String,
    /// The file's contents.
    pub bytes: FileBytes<'static>,
}

/// A source of the files that debug info refers to.
pub trait Loader {
    /// Returns the candidates for `request`, most likely first. The caller rejects files from a
    /// different build.
    fn load(&self, request: DebugFileRequest<'_>) -> Vec<SeparateDebugFile>;
}

/// A loader that returns no files.
#[derive(Debug, Clone, Copy)]
pub struct NoFiles;

impl Loader for NoFiles {
    fn load(&self, _: DebugFileRequest<'_>) -> Vec<SeparateDebugFile> {
        Vec::new()
    }
}

/// The debug sections of an image and of the files that the image refers to.
pub struct DebugFiles<'a> {
    /// The image, or the image's separate debug file.
    pub(super) main: DebugFile<'a>,
    pub(super) supplementary: Option<DebugFile<'a>>,
    pub(super) package: Option<DebugFile<'a>>,
    pub(super) split_files: Vec<DebugFile<'a>>,
    /// The message for a separate or supplementary file that was not found.
    pub(super) missing_file_message: Option<String>,
}

impl<'a> DebugFiles<'a> {
    /// Decompresses and relocates the debug sections of an ELF image.
    pub fn load(image: &'a Image<'_>, loader: &dyn Loader) -> Result<Self, Problem> {
        let mut files = Self::from_main_file(DebugFile::load(None, Box::new(&*image.bytes))?);
        if files.main.get_section(".debug_info").is_empty()
            && files.main.get_section(".debug_line").is_empty()
        {
            files.load_separate_file(&image.bytes, loader)?;
            if !files.main.get_section(".debug_info.dwo").is_empty()
                && files.main.get_section(".debug_info").is_empty()
            {
                files.missing_file_message = Some(
                    "split DWARF cannot be read alone; specify the program or object file instead"
                        .into(),
                );
            }
        }
        files.load_supplementary_file(loader)?;
        files.load_split_files(loader)?;
        Ok(files)
    }

    /// Returns the debug sections of `file` as stored, without relocations.
    pub(crate) fn load_unrelocated(file: &'a DebugFile) -> Result<Self, Problem> {
        let main = DebugFile::load_sections(None, Box::new(file.bytes()), false)?;
        Ok(Self::from_main_file(main))
    }

    fn from_main_file(main: DebugFile<'a>) -> Self {
        Self {
            main,
            supplementary: None,
            package: None,
            split_files: Vec::new(),
            missing_file_message: None,
        }
    }

    /// Parses the unit headers, and returns the debug info for queries and verification.
    pub fn parse_units(&self) -> DebugInfo<'_> {
        DebugInfo::new(self)
    }

    fn load_separate_file(&mut self, image: &[u8], loader: &dyn Loader) -> Result<(), Problem> {
        let elf = parse_elf(image)?;
        let build_id = elf.build_id().ok().flatten();
        let debug_link = elf.gnu_debuglink().ok().flatten();
        let matches_build = |candidate: &SeparateDebugFile| match build_id {
            Some(build_id) => has_build_id(candidate, build_id),
            None => {
                debug_link.is_some_and(|(_, crc)| compute_crc32((*candidate.bytes).as_ref()) == crc)
            }
        };
        let requests = [
            debug_link.map(|(name, _)| DebugFileRequest::DebugLink(name)),
            build_id.map(DebugFileRequest::BuildId),
        ];
        // A stripped file has the same build ID as its debug file, and may have the same name.
        let is_another_file = |candidate: &SeparateDebugFile| (*candidate.bytes).as_ref() != image;
        let mut candidates = requests
            .into_iter()
            .flatten()
            .flat_map(|request| loader.load(request));
        match candidates.find(|candidate| matches_build(candidate) && is_another_file(candidate)) {
            Some(candidate) => self.main = load_candidate(candidate)?,
            None => {
                self.missing_file_message =
                    debug_link.map(|(name, _)| describe_missing_file("separate debug file", name))
            }
        }
        Ok(())
    }

    fn load_supplementary_file(&mut self, loader: &dyn Loader) -> Result<(), Problem> {
        let gnu_link = parse_elf(self.main.bytes())?
            .gnu_debugaltlink()
            .ok()
            .flatten();
        let (path, build_id) = match (gnu_link, self.main.get_section(".debug_sup").slice()) {
            (Some((path, build_id)), _) => (path, Some(build_id)),
            // `.debug_sup` has a version, an `is_supplementary` flag of 0, and the path.
            (None, [_, _, 0, remaining @ ..]) => (
                remaining
                    .split(|&byte| byte == 0)
                    .next()
                    .unwrap_or_default(),
                None,
            ),
            _ => return Ok(()),
        };
        let requests = [
            Some(DebugFileRequest::Supplementary {
                path,
                referrer: self.main.name.as_deref(),
            }),
            build_id.map(DebugFileRequest::BuildId),
        ];
        let mut candidates = requests
            .into_iter()
            .flatten()
            .flat_map(|request| loader.load(request));
        match candidates
            .find(|candidate| build_id.is_none_or(|build_id| has_build_id(candidate, build_id)))
        {
            Some(candidate) => self.supplementary = Some(load_candidate(candidate)?),
            None => {
                self.missing_file_message = Some(describe_missing_file("supplementary file", path))
            }
        }
        Ok(())
    }

    fn load_split_files(&mut self, loader: &dyn Loader) -> Result<(), Problem> {
        // Skeleton units require `.debug_addr`, so most files are excluded without parsing units.
        if self.main.get_section(".debug_addr").is_empty()
            || self
                .parse_units()
                .iter_unresolved_skeletons()
                .next()
                .is_none()
        {
            return Ok(());
        }
        if let Some(package) = loader.load(DebugFileRequest::Package).into_iter().next() {
            self.package = Some(load_candidate(package)?);
        }
        let mut loaded_names = HashSet::new();
        let mut split_files = Vec::new();
        for (directory, path) in self.parse_units().iter_unresolved_skeletons() {
            for candidate in loader.load(DebugFileRequest::Split {
                compilation_directory: directory,
                path,
            }) {
                if loaded_names.insert(candidate.name.clone()) {
                    split_files.push(load_candidate(candidate)?);
                }
            }
        }
        self.split_files = split_files;
        Ok(())
    }
}

pub(super) fn describe_missing_file(file_kind: &str, path: &[u8]) -> String {
    format!(
        "the {file_kind} {} is missing, or is from another build",
        String::from_utf8_lossy(path)
    )
}

fn load_candidate(candidate: SeparateDebugFile) -> Result<DebugFile<'static>, Problem> {
    DebugFile::load(Some(candidate.name.clone()), candidate.bytes).map_err(|problem| Problem {
        file: Some(candidate.name),
        ..problem
    })
}

fn has_build_id(candidate: &SeparateDebugFile, build_id: &[u8]) -> bool {
    parse_elf((*candidate.bytes).as_ref()).is_ok_and(|file| file.build_id() == Ok(Some(build_id)))
}

fn compute_crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
