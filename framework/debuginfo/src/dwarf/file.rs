//! Loading of one ELF file's debug sections: decompression, concatenation by name and relocation.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;

use gimli::LittleEndian;
use object::{CompressedFileRange, CompressionFormat, Object, ObjectSection};
use rayon::prelude::*;

use super::relocate::{Layout, RelocatedFields};
use super::symbols::{self, KernelCode, Symbol};
use super::{Problem, Ranges, Reader};
use crate::compression::{self, CompressionMethod, DecompressionBudget};
use crate::machine::{self, Machine, RelocationAction};

/// The contents of a file, owned, borrowed or memory-mapped.
pub type FileBytes<'a> = Box<dyn AsRef<[u8]> + Send + Sync + 'a>;

/// The names of the parsed sections, without the `.debug_` prefix.
const PARSED_SECTIONS: [&str; 17] = [
    "abbrev",
    "addr",
    "aranges",
    "cu_index",
    "frame",
    "info",
    "line",
    "line_str",
    "loc",
    "loclists",
    "ranges",
    "rnglists",
    "str",
    "str_offsets",
    "sup",
    "tu_index",
    "types",
];

impl Problem {
    /// Creates a problem at `offset` in `section` that makes the whole section unreadable.
    pub(super) fn in_section(
        section: &object::Section,
        offset: u64,
        entry: &str,
        message: impl Display,
    ) -> Self {
        let section = section.name().unwrap_or_default().to_owned();
        Self {
            file: None,
            section,
            offset,
            entry: entry.to_owned(),
            message: message.to_string(),
        }
    }

    fn in_header(message: impl Display) -> Self {
        Self {
            file: None,
            section: "file".into(),
            offset: 0,
            entry: "ELF header".into(),
            message: message.to_string(),
        }
    }
}

pub(super) fn parse_elf(bytes: &[u8]) -> Result<object::File<'_>, Problem> {
    object::File::parse(bytes).map_err(|error| {
        Problem::in_header(format_args!("the file is truncated or corrupt ({error})"))
    })
}

/// Returns the address and the contents of each code section of the ELF file `bytes`, in address
/// order. The addresses are those that the relocated debug info uses.
pub(crate) fn list_code_sections(bytes: &[u8]) -> Vec<(u64, &[u8])> {
    let Ok(file) = parse_elf(bytes) else {
        return Vec::new();
    };
    let layout = Layout::new(&file, Machine::from_file(&file));
    let mut sections = Vec::new();
    for section in file.sections().filter(machine::is_code) {
        let address = layout.translate_address(Some(section.index()), section.address());
        sections.push((address, section.data().unwrap_or_default()));
    }
    sections.sort_by_key(|(address, _)| *address);
    sections
}

fn create_section_problem(section: &object::Section, message: impl Display) -> Problem {
    Problem::in_section(section, 0, "whole section", message)
}

enum SectionData {
    InFile(Range<usize>),
    Owned(Vec<u8>, RelocatedFields),
}

pub(crate) struct DebugFile<'a> {
    /// The name that the loader returned, or `None` for the image.
    pub(crate) name: Option<String>,
    pub(crate) machine: Machine,
    pub(crate) address_size: u8,
    /// Whether the ELF type is not `ET_REL`.
    pub(crate) is_linked: bool,
    /// The address ranges of the machine code.
    pub(crate) code: Ranges,
    /// Addresses below this value are linker tombstones for discarded code.
    pub(crate) min_live_address: u64,
    /// The kernels, sorted by address.
    pub(crate) kernels: Vec<KernelCode>,
    /// The names of the debug sections that are present but not parsed.
    pub(crate) unparsed_sections: BTreeSet<String>,
    /// Whether the file has `.eh_frame`, which a debugger can use instead of `.debug_frame`.
    pub(crate) has_eh_frame: bool,
    layout: Layout,
    bytes: FileBytes<'a>,
    sections: BTreeMap<String, SectionData>,
}

impl<'a> DebugFile<'a> {
    pub(super) fn load(name: Option<String>, bytes: FileBytes<'a>) -> Result<Self, Problem> {
        Self::load_sections(name, bytes, true)
    }

    pub(super) fn load_sections(
        name: Option<String>,
        bytes: FileBytes<'a>,
        applies_relocations: bool,
    ) -> Result<Self, Problem> {
        let data = (*bytes).as_ref();
        let file = parse_elf(data)?;
        if !file.is_little_endian() {
            return Err(Problem::in_header("big-endian debug info cannot be read"));
        }
        let machine = Machine::from_file(&file);
        let mut layout = Layout::new(&file, machine);
        layout.needs_relocation &= applies_relocations;
        let (sections, unparsed_sections) = load_debug_sections(&file, data, &mut layout)?;
        let code = file.sections().filter(machine::is_code).map(|section| {
            let start = layout.translate_address(Some(section.index()), section.address());
            start..start.saturating_add(section.size())
        });
        let code: Ranges = code.collect();
        let kernels = symbols::list_kernels(&file, machine, &layout);
        let min_code_address = match code.iter().next() {
            Some(range) => range.start,
            None => u64::MAX,
        };
        // Most linkers write the tombstone 0, or 1 where 0 would terminate a list. Gold adds the
        // offset within the discarded section.
        let adds_offsets = machine == Machine::Nvidia
            || code.is_empty()
            || file.section_by_name(".note.gnu.gold-version").is_some();
        let min_live_address = if adds_offsets {
            min_code_address
        } else {
            min_code_address.min(2)
        };
        let address_size = if file.is_64() { 8 } else { 4 };
        let is_linked = file.kind() != object::ObjectKind::Relocatable;
        let has_eh_frame = file
            .section_by_name(".eh_frame")
            .is_some_and(|section| section.size() > 0);
        Ok(Self {
            name,
            machine,
            address_size,
            is_linked,
            code,
            min_live_address,
            kernels,
            unparsed_sections,
            has_eh_frame,
            layout,
            bytes,
            sections,
        })
    }

    /// Returns the functions and variables that the symbol table defines.
    pub(crate) fn list_symbols(&self) -> Vec<Symbol<'_>> {
        parse_elf(self.bytes())
            .map(|file| symbols::list_symbols(&file, self.machine, &self.layout))
            .unwrap_or_default()
    }

    /// Returns the symbol table's evidence of which variables a linker retained.
    pub(crate) fn read_retained_variables(&self) -> symbols::RetainedVariables<'_> {
        match parse_elf(self.bytes()) {
            Ok(file) => symbols::read_retained_variables(&file),
            Err(_) => symbols::RetainedVariables::default(),
        }
    }

    /// Returns whether the debug sections depend on relocations, as in an object file or a cubin.
    pub(crate) fn needs_relocation(&self) -> bool {
        self.layout.needs_relocation
    }

    /// Returns whether the code has no addresses until a linker or a driver applies relocations.
    pub(crate) fn has_unrelocated_code(&self) -> bool {
        self.layout.has_unrelocated_code
    }

    /// Returns whether a relocation applies to the field at `offset` in the section `name`.
    pub(crate) fn has_relocation(&self, name: &str, offset: usize) -> bool {
        self.get_relocated_fields(name)
            .is_some_and(|fields| fields.offsets.binary_search(&(offset as u64)).is_ok())
    }

    /// Returns the relocated fields of the section `name`, or `None` if the section is absent or
    /// unmodified.
    pub(crate) fn get_relocated_fields(&self, name: &str) -> Option<&RelocatedFields> {
        match self.sections.get(name)? {
            SectionData::Owned(_, relocated_fields) => Some(relocated_fields),
            SectionData::InFile(_) => None,
        }
    }

    /// Returns whether the file has a non-empty section `name`, and no section of that name has
    /// relocations.
    pub(crate) fn lacks_relocations(&self, name: &str) -> bool {
        let Ok(file) = parse_elf(self.bytes()) else {
            return false;
        };
        let sections: Vec<_> = file
            .sections()
            .filter(|section| section.name() == Ok(name) && section.size() > 0)
            .collect();
        let mut relocations = sections.iter().flat_map(|section| section.relocations());
        !sections.is_empty()
            && relocations.all(|(_, relocation)| {
                matches!(
                    self.machine.classify_relocation(&file, &relocation),
                    Some(RelocationAction::Ignore)
                )
            })
    }

    /// Returns the contents of the section `name`, which are empty if the section is absent.
    pub(crate) fn get_section(&self, name: &str) -> Reader<'_> {
        let contents = match self.sections.get(name) {
            Some(SectionData::InFile(range)) => &self.bytes()[range.clone()],
            Some(SectionData::Owned(contents, _)) => contents,
            None => &[][..],
        };
        Reader::new(contents, LittleEndian)
    }

    /// Returns the total decompressed size of the debug sections.
    pub(super) fn compute_debug_size(&self) -> usize {
        self.sections
            .keys()
            .map(|name| self.get_section(name).len())
            .sum()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}

fn load_debug_sections(
    file: &object::File,
    data: &[u8],
    layout: &mut Layout,
) -> Result<(BTreeMap<String, SectionData>, BTreeSet<String>), Problem> {
    // An object file has a separate section with the same name for each type unit.
    let mut groups = BTreeMap::<String, (u64, Vec<_>)>::new();
    let mut unparsed_sections = BTreeSet::new();
    let mut budget = DecompressionBudget::default();
    let mut stored_size = 0u64;
    for section in file
        .sections()
        .filter(|section| section.file_range().is_some_and(|(_, size)| size > 0))
    {
        let name = section.name().unwrap_or_default();
        let kind = name
            .strip_prefix(".debug_")
            .or(name.strip_prefix(".zdebug_"));
        let Some(kind) =
            kind.filter(|kind| PARSED_SECTIONS.contains(&kind.trim_end_matches(".dwo")))
        else {
            let is_debug_info = kind.is_some_and(|kind| kind != "gdb_scripts")
                || [".nv_debug_info", ".nv_debug_line", ".gdb_index"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix));
            if is_debug_info {
                unparsed_sections.insert(name.to_owned());
            }
            continue;
        };
        let range = section
            .compressed_file_range()
            .map_err(|error| create_section_problem(&section, error))?;
        stored_size = stored_size.saturating_add(range.compressed_size);
        if stored_size > data.len() as u64
            || range.offset > data.len() as u64 - range.compressed_size
        {
            return Err(create_section_problem(
                &section,
                "the section extends past the end of the file or overlaps other sections",
            ));
        }
        if range.format != CompressionFormat::None {
            budget
                .reserve_bytes(range.uncompressed_size)
                .map_err(|error| create_section_problem(&section, error))?;
        }
        let (length, pieces) = groups.entry(format!(".debug_{kind}")).or_default();
        layout.set_section_offset(section.index(), *length);
        *length += range.uncompressed_size;
        pieces.push((section, range));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (length, _))| std::cmp::Reverse(*length));
    let results: Vec<_> = groups
        .par_iter()
        .map(|(name, (_, pieces))| {
            Ok((
                name.clone(),
                concatenate_sections(file, data, layout, pieces)?,
            ))
        })
        .collect();
    let sections = results.into_iter().collect::<Result<_, Problem>>()?;
    Ok((sections, unparsed_sections))
}

fn concatenate_sections(
    file: &object::File,
    data: &[u8],
    layout: &Layout,
    pieces: &[(object::Section, CompressedFileRange)],
) -> Result<SectionData, Problem> {
    let mut concatenated = Vec::new();
    let mut relocated_fields = RelocatedFields::default();
    for (section, range) in pieces {
        let stored = range.offset as usize..(range.offset + range.compressed_size) as usize;
        let must_relocate = layout.must_relocate(section);
        let decompress_data = |method| {
            compression::decompress(method, &mut &data[stored.clone()], range.uncompressed_size)
                .map_err(|error| create_section_problem(section, error))
        };
        let mut contents = match range.format {
            CompressionFormat::None if pieces.len() == 1 && !must_relocate => {
                return Ok(SectionData::InFile(stored));
            }
            CompressionFormat::None => data[stored].to_vec(),
            CompressionFormat::Zlib => decompress_data(CompressionMethod::Zlib)?,
            CompressionFormat::Zstandard => decompress_data(CompressionMethod::Zstd)?,
            _ => {
                return Err(create_section_problem(
                    section,
                    "the compression format is neither zlib nor zstd",
                ));
            }
        };
        if must_relocate {
            layout.relocate(file, section, &mut contents, &mut relocated_fields)?;
        }
        if concatenated.is_empty() {
            concatenated = contents;
        } else {
            concatenated.extend(contents);
        }
    }
    relocated_fields.offsets.sort_unstable();
    Ok(SectionData::Owned(concatenated, relocated_fields))
}
