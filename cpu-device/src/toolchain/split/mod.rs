//! Reduces the assembly of the host pass and of the device pass to two objects of one program.
//!
//! The device object has a renamed copy of each function and constant that device code reaches, and
//! the only definition of each device variable. The host object has the remaining code, the only
//! definition of each host variable, and a stub for each kernel.

mod assembly;
mod sections;
mod syntax;

use std::collections::{BTreeMap, HashSet};

use self::assembly::{Assembly, Binding, Edits, Section};
use self::syntax::SectionHeader;
use super::image::{
    HOST_CONSTANT_SECTION, format_host_function_entry, format_kernel_entry, format_kernel_stub,
    format_variable_entry,
};
use super::symbols::{DEVICE_PREFIX, format_unit_symbol};

/// The start of the directive of a section that the linker discards.
pub(super) const DISCARDED_SECTION_DIRECTIVE: &str = "\t.section\t\"dbgtest_discarded.";

/// The assembly of a translation unit's two objects.
pub(super) struct SplitAssembly {
    pub host: String,
    pub device: String,
}

/// Splits a translation unit. `host_text` has no code for a code object, which has only device
/// code. `unit_id` distinguishes the unit's static symbols from those of other units.
pub(super) fn split_assembly(
    host_text: &str,
    device_text: &str,
    unit_id: u64,
) -> Result<SplitAssembly, String> {
    let device = Assembly::parse(device_text);
    let distinct_host = (host_text != device_text).then(|| Assembly::parse(host_text));
    let host = distinct_host.as_ref().unwrap_or(&device);
    let mut splitter = Splitter {
        host,
        device: &device,
        unit_id,
        host_kernels: host.find_kernels()?,
        device_kernels: device.find_kernels()?,
        device_sections: HashSet::new(),
        device_variables: HashSet::new(),
    };
    splitter.find_device_contents();
    let host_sections = splitter.find_host_sections();
    Ok(SplitAssembly {
        host: splitter.write_host_object(&host_sections),
        device: splitter.write_device_object(&host_sections),
    })
}

struct Splitter<'a> {
    host: &'a Assembly<'a>,
    device: &'a Assembly<'a>,
    unit_id: u64,
    /// The symbol of each kernel in the host pass, with the symbol of the kernel's signature.
    host_kernels: BTreeMap<&'a str, &'a str>,
    device_kernels: BTreeMap<&'a str, &'a str>,
    /// The indices of the device pass's sections that the device object keeps.
    device_sections: HashSet<usize>,
    /// The variables that the device object defines for both objects.
    device_variables: HashSet<&'a str>,
}

/// Returns the indices of the sections of `kernels` and of the marked sections in `assembly`.
fn find_device_roots(assembly: &Assembly<'_>, kernels: &BTreeMap<&str, &str>) -> Vec<usize> {
    let mut roots = Vec::from_iter(kernels.keys().map(|name| assembly.definitions[name]));
    roots
        .extend((0..assembly.sections.len()).filter(|&index| assembly.sections[index].is_marked()));
    roots
}

/// Makes the linker discard section `index`. The contents remain, because debug info references the
/// labels.
fn discard_section<'a>(edits: &mut Edits<'a>, index: usize, section: &Section<'a>, side: &str) {
    let flags = if section.is_code() { "axe" } else { "awe" };
    let directive = format!("{DISCARDED_SECTION_DIRECTIVE}{side}{index}\",\"{flags}\",");
    let kind = match section.header.kind {
        "@nobits" => "@nobits",
        _ => "@progbits",
    };
    edits.directives.insert(index, directive + kind);
    edits.localized_symbols.extend(&section.symbols);
}

/// Returns the directives that make `name` visible to the program's other objects.
fn format_export(name: &str) -> String {
    format!("\t.globl {name}\n\t.hidden {name}\n")
}

impl<'a> Splitter<'a> {
    fn find_device_contents(&mut self) {
        let device = self.device;
        let mut roots = find_device_roots(device, &self.device_kernels);
        for signature in self.device_kernels.values() {
            roots.extend(device.definitions.get(signature));
        }
        let is_in_host_object = |name: &str| {
            let index = device.definitions.get(name);
            index.is_some_and(|&index| device.sections[index].is_host_variable())
                && self.host.definitions.contains_key(name)
        };
        self.device_sections =
            device.find_reachable_sections(roots, |name| !is_in_host_object(name));
        for &index in &self.device_sections {
            let section = &device.sections[index];
            if section.is_named_data() && (section.is_marked() || section.is_function_static()) {
                self.device_variables.extend(&section.symbols);
            }
        }
    }

    /// Returns the indices of the host pass's sections that the host object keeps.
    fn find_host_sections(&self) -> HashSet<usize> {
        let host = self.host;
        let is_replaced = |name: &str| {
            self.host_kernels.contains_key(name) || self.device_variables.contains(name)
        };
        let device_roots = find_device_roots(host, &self.host_kernels);
        let used_by_device = host.find_reachable_sections(device_roots, |_| true);
        let mut roots = Vec::new();
        for (index, section) in host.sections.iter().enumerate() {
            let is_local = |name: &&str| host.get_binding(name) == Binding::Local;
            let is_private = !section.is_named_data() && section.symbols.iter().all(is_local);
            let is_optional = section.symbols.iter().any(|name| is_replaced(name))
                || section.is_descriptor()
                || section.is_device_only_function()
                || (is_private && used_by_device.contains(&index));
            if !is_optional {
                roots.push(index);
            }
        }
        host.find_reachable_sections(roots, |name| !is_replaced(name))
    }

    /// Returns the name by which both objects reference the symbol `name` of `assembly`.
    fn get_common_name(&self, assembly: &Assembly<'_>, name: &str) -> String {
        match assembly.get_binding(name) {
            Binding::Local => format_unit_symbol(self.unit_id, name),
            _ => name.to_owned(),
        }
    }

    /// Returns the name of the device's copy of the function or constant `name`.
    fn get_device_name(&self, name: &str) -> String {
        match self.device.get_binding(name) {
            Binding::Local => format_unit_symbol(self.unit_id, &format!("{DEVICE_PREFIX}{name}")),
            _ => format!("{DEVICE_PREFIX}{name}"),
        }
    }

    /// Exports the variables of `section` in `assembly` under their common names. Returns the
    /// necessary directives, and a table entry for each marked variable.
    fn export_variables(
        &self,
        assembly: &Assembly<'a>,
        section: &Section<'a>,
        edits: &mut Edits<'a>,
    ) -> String {
        let mut text = String::new();
        for &name in &section.symbols {
            let common_name = self.get_common_name(assembly, name);
            if assembly.get_binding(name) == Binding::Local {
                text += &format_export(&common_name);
            }
            if section.is_marked()
                && let Some(&size) = assembly.sizes.get(name)
            {
                text += &format_variable_entry(name, &common_name, size);
            }
            edits.new_names.insert(name, common_name);
        }
        text
    }

    fn write_host_object(&self, host_sections: &HashSet<usize>) -> String {
        let host = self.host;
        let mut edits = Edits::default();
        let mut trailer = String::new();
        for (index, section) in host.sections.iter().enumerate() {
            if !host_sections.contains(&index) {
                discard_section(&mut edits, index, section, "host");
            } else if section.is_named_data() {
                trailer += &self.export_variables(host, section, &mut edits);
                let header = create_host_data_header(section);
                edits.directives.insert(index, header.format_directive());
            } else if section.is_code() {
                for &name in &section.symbols {
                    // The linker may discard a group, together with the group's local symbols.
                    if section.header.group.is_none() || host.get_binding(name) != Binding::Local {
                        trailer += &format_host_function_entry(name);
                    }
                }
            }
        }
        for &name in &self.device_variables {
            edits.undefined_symbols.insert(name);
            let common_name = self.get_common_name(self.device, name);
            edits.new_names.insert(name, common_name);
        }
        for (index, (&kernel, &signature)) in self.host_kernels.iter().enumerate() {
            edits.undefined_symbols.insert(kernel);
            let (function, signature) = match self.device_kernels.get(kernel) {
                Some(signature) => (
                    self.get_device_name(kernel),
                    self.get_device_name(signature),
                ),
                None => ("0".to_owned(), self.get_common_name(host, signature)),
            };
            let binding_directive = match host.get_binding(kernel) {
                Binding::Local => ".local",
                Binding::Weak => ".weak",
                Binding::Global => ".globl",
            };
            trailer += &format!("\t{binding_directive} {kernel}\n");
            trailer += &format_kernel_entry(index, kernel, kernel, &function, &signature);
            trailer += &format_kernel_stub(index, kernel);
        }
        host.write_edited(&edits) + &trailer
    }

    fn write_device_object(&self, host_sections: &HashSet<usize>) -> String {
        let device = self.device;
        let is_defined_by_host = |name: &str| {
            let index = self.host.definitions.get(name);
            self.host_kernels.contains_key(name)
                || index.is_some_and(|index| host_sections.contains(index))
        };
        let mut edits = Edits {
            external_prefix: DEVICE_PREFIX,
            ..Edits::default()
        };
        let mut trailer = String::new();
        for (index, section) in device.sections.iter().enumerate() {
            let is_any = |predicate: &dyn Fn(&str) -> bool| {
                section.symbols.iter().any(|name| predicate(name))
            };
            if is_any(&|name| self.device_variables.contains(name)) {
                trailer += &self.export_variables(device, section, &mut edits);
                let directive = section.create_device_header().format_directive();
                edits.directives.insert(index, directive);
            } else if self.device_sections.contains(&index) && section.is_host_variable() {
                // The host pass lacks the variable, which stays in an inaccessible section.
            } else if self.device_sections.contains(&index) {
                let mut header = section.create_device_header();
                let group = header.group.map(|group| format!("{DEVICE_PREFIX}{group}"));
                header.group = group.as_deref();
                edits.directives.insert(index, header.format_directive());
                for &name in &section.symbols {
                    let device_name = self.get_device_name(name);
                    match device.get_binding(name) {
                        Binding::Local => trailer += &format_export(&device_name),
                        // Host code in another unit may reference a device function.
                        Binding::Global if !is_defined_by_host(name) => {
                            trailer += &format!("\t.weak {name}\n\t.set {name}, {device_name}\n");
                        }
                        _ => {}
                    }
                    // A debugger cannot step through the linkage table entry of a renamed symbol.
                    trailer += &format!("\t.hidden {device_name}\n");
                    edits.new_names.insert(name, device_name);
                }
            } else if section.is_named_data() && is_any(&is_defined_by_host) {
                discard_section(&mut edits, index, section, "device");
                for &name in section
                    .symbols
                    .iter()
                    .filter(|name| is_defined_by_host(name))
                {
                    edits.undefined_symbols.insert(name);
                    let common_name = self.get_common_name(self.host, name);
                    edits.new_names.insert(name, common_name);
                }
            } else {
                discard_section(&mut edits, index, section, "device");
            }
        }
        for (index, (&kernel, &signature)) in self.device_kernels.iter().enumerate() {
            if !self.host_kernels.contains_key(kernel) {
                let function = self.get_device_name(kernel);
                let signature = self.get_device_name(signature);
                trailer += &format_kernel_entry(index, kernel, "0", &function, &signature);
            }
        }
        device.write_edited(&edits) + &trailer
    }
}

/// Returns the header for the variable or constant in the host's `section`.
fn create_host_data_header<'a>(section: &Section<'a>) -> SectionHeader<'a> {
    let header = &section.header;
    if section.is_marked() {
        section.create_device_header()
    } else if header.name.starts_with(".rodata.")
        && header.flags == "a"
        // Device code may reference the type information of a class that the host defines.
        && !section.symbols.iter().any(|name| name.starts_with("_ZT"))
    {
        SectionHeader {
            name: HOST_CONSTANT_SECTION,
            ..header.clone()
        }
    } else {
        header.clone()
    }
}
