//! Generates and opens core files.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::TargetId;

use super::Gdb;
use crate::backend::{BackendStop, BackendStopReason, INITIAL_TARGET};
use crate::gdb::connection::{Response, format_console_command};
use crate::gdb::journal::Operation;
use crate::session::get_innermost_frame;

/// Returns the path of the separate GPU core that cuda-gdb writes beside the host core `path`.
pub(crate) fn get_gpu_core_path(path: &Path) -> PathBuf {
    path.with_added_extension("gpu")
}

impl Gdb {
    fn get_gpu_core_option(&self) -> Option<&'static str> {
        if !self.has_gpu {
            return None;
        }
        self.installation
            .dialect?
            .get_gpu_core_option(self.installation.extensions)
    }

    /// Returns the name by which GDB and the replay refer to the core file at `path`.
    fn register_core_file(&mut self, path: &Path, is_generated: bool) -> String {
        self.record(Operation::UseCoreFile { path, is_generated });
        self.journal.recorder().get_core_name(path)
    }

    /// Creates the symbolic link `link_name` to `path` in GDB's working directory. The link needs
    /// no quoting, whose rules for core file names differ between GDB versions.
    fn create_link(&self, path: &Path, link_name: &str) -> Result<()> {
        let link_path = self.connection.working_directory().join(link_name);
        let _ = fs::remove_file(&link_path);
        Ok(symlink(std::path::absolute(path)?, link_path)?)
    }

    /// Executes `-target-select` with `arguments`, which refer to the core file at `path`.
    fn select_core_target(&mut self, arguments: &str, path: &Path) -> Result<Response> {
        self.execute_mi_command(&format!("-target-select {arguments}"))
            .map_err(|error| {
                self.create_launch_error(&format!("gdb cannot open {}", path.display()), error)
            })
    }

    /// Opens the core file at `path`. Returns the first thread's stop and GDB's console output.
    pub(crate) fn read_core(&mut self, path: &Path) -> Result<(BackendStop, String)> {
        let target = self.get_or_create_empty_target(true)?;
        let core_name = self.register_core_file(path, false);
        let option = self.prepare_target_option(target)?;
        self.create_link(path, &core_name)?;
        let mut file_names = core_name.clone();
        if self.get_gpu_core_option().is_some() && get_gpu_core_path(path).exists() {
            self.create_link(&get_gpu_core_path(path), &format!("{core_name}.gpu"))?;
            file_names += &format!(" {core_name}.gpu");
        }
        let arguments = &format!("core {file_names}");
        self.record(Operation::OpenCore {
            target: Some(target),
            arguments,
        });
        let output = self
            .select_core_target(&format!("{option} {arguments}"), path)?
            .console_output;
        if target == INITIAL_TARGET {
            self.connection.is_server_connected = false;
        }
        self.inferiors.get_mut(target)?.is_core = true;
        self.inferiors.pending_stops.clear();

        let Some(thread) = self.inferiors.find_first_thread(target) else {
            let message = format!("the core file {} contains no thread", path.display());
            return Err(SessionError::Launch(message));
        };
        let reason = match output.split_once("terminated with signal ") {
            Some((_, description)) => {
                let signal = description.split(',').next().unwrap_or_default();
                BackendStopReason::Signal(signal.to_owned())
            }
            None => BackendStopReason::Interrupted,
        };
        let frame = get_innermost_frame(self, thread.into())?;
        Ok((BackendStop::on_host(thread, reason, frame), output))
    }

    /// Opens the GPU-only core file at `path` with the GDB target `target_type`. Detaching closes
    /// the file.
    pub(crate) fn open_gpu_core(&mut self, target_type: &str, path: &Path) -> Result<()> {
        let core_name = self.register_core_file(path, false);
        self.create_link(path, &core_name)?;
        let arguments = &format!("{target_type} {core_name}");
        self.record(Operation::OpenCore {
            target: None,
            arguments,
        });
        self.select_core_target(arguments, path)?;
        self.connection.is_server_connected = false;
        // GDB synthesizes a process and a thread that show the GPU's frames.
        self.inferiors.get_mut(INITIAL_TARGET)?.pid = None;
        self.inferiors.pending_stops.clear();

        Ok(())
    }

    /// Writes the core of `target` to `path`, and returns GDB's response, which may be an error.
    pub(crate) fn generate_core(&mut self, target: TargetId, path: &Path) -> Result<Response> {
        let core_name = self.register_core_file(path, true);
        let option = self.prepare_target_option(target)?;
        // GDB would replace a link to the file, so link to the directory instead.
        let output_directory = std::path::absolute(path)?.with_file_name("");
        self.create_link(&output_directory, "cores")?;
        let command = self.format_generate_command(&format!("cores/{core_name}"));
        let response = self
            .connection
            .try_execute_command(&format_console_command(&option, &command))?;
        self.process_notifications();
        self.invalidate_selection();
        if response.error.is_none() {
            let command = &self.format_generate_command(&core_name);
            self.record(Operation::SaveCore { target, command });
            let generated_path = output_directory.join(core_name);
            fs::rename(&generated_path, path)?;
            let gpu_core_path = get_gpu_core_path(&generated_path);
            if gpu_core_path.exists() {
                fs::rename(gpu_core_path, get_gpu_core_path(path))?;
            }
        }
        Ok(response)
    }

    fn format_generate_command(&self, core_path: &str) -> String {
        match self.get_gpu_core_option() {
            Some(option) => format!("generate-core-file {option} {core_path}.gpu {core_path}"),
            None => format!("generate-core-file {core_path}"),
        }
    }
}
