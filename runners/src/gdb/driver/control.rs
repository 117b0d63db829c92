//! Launches, attaches to, resumes, interrupts and terminates inferiors.

use std::fs;
use std::path::Path;

use dbgtest_core::process::quote_shell_argument;
use dbgtest_core::session::{FollowMode, Result, SessionError, Step};
use dbgtest_core::stop::TargetId;
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use super::Gdb;
use crate::backend::{
    BackendStop, FollowedChild, FrameId, INITIAL_TARGET, LaunchInfo, ProcessControl,
};
use crate::gdb::connection::format_console_command;
use crate::gdb::inferiors::{Inferior, StopRecord, parse_inferior_number};
use crate::gdb::installation::{Installation, START_SCRIPT};
use crate::gdb::journal::Operation;

impl ProcessControl for Gdb {
    fn launch(&mut self, target: TargetId, launch_info: &LaunchInfo) -> Result<()> {
        let inferior_number = self.inferiors.get_mut(target)?.number;
        self.write_start_script(&self.program.clone(), launch_info, "")?;
        self.record(Operation::Launch);
        self.connect_server()
            .and_then(|()| {
                self.execute_mi_command(&format!("-exec-run --thread-group i{inferior_number}"))
            })
            .map_err(|error| self.create_launch_error("gdb cannot start the program", error))?;
        self.locate_executable()
    }

    fn attach(&mut self, pid: u32, pid_expression: Option<&str>) -> Result<TargetId> {
        let target = self.get_or_create_empty_target(false)?;
        let stop_count = self.inferiors.pending_stops.len();
        let option = self.prepare_target_option(target)?;
        self.execute_attach(&format!("-target-attach {option} {pid}"), stop_count)
            .map_err(|error| {
                self.create_launch_error(&format!("gdb cannot attach to process {pid}"), error)
            })?;
        self.inferiors.pending_stops.truncate(stop_count);
        let stopped_thread = self
            .last_stop
            .get_number("thread-id")
            .and_then(|number| self.inferiors.find_thread(number));
        let host = stopped_thread.map_or(INITIAL_TARGET, |thread| thread.target);
        self.record(Operation::Attach {
            host,
            target,
            pid_expression,
        });
        self.locate_executable()?;
        Ok(target)
    }

    fn set_follow_mode(&mut self, mode: FollowMode) -> Result<()> {
        self.ensure_stopped()?;
        self.record(Operation::SetFollowMode);
        let settings = match mode {
            FollowMode::Parent => ["follow-fork-mode parent", "detach-on-fork on"],
            FollowMode::Child => ["follow-fork-mode child", "detach-on-fork on"],
            FollowMode::Both => ["follow-fork-mode parent", "detach-on-fork off"],
        };
        for setting in settings {
            self.apply_setting(setting)?;
        }
        if mode == FollowMode::Both {
            self.raw_state.resume_all_inferiors();
        }
        self.inferiors.follow_mode = mode;
        self.update_restrictions()
    }

    fn take_followed_children(&mut self) -> Vec<FollowedChild> {
        std::mem::take(&mut self.inferiors.new_children)
    }

    fn prepare_restart(&mut self) -> Result<()> {
        self.inferiors.pending_stops.clear();
        self.inferiors.new_children.clear();
        self.selected_lane = None;
        self.raw_state.take_selected_thread();
        self.record(Operation::Restart);
        self.load_program(INITIAL_TARGET)
    }

    /// Resumes every thread, unless a stop is pending.
    fn resume(&mut self) -> Result<()> {
        if self.inferiors.is_running || !self.inferiors.pending_stops.is_empty() {
            return Ok(());
        }
        self.leave_raw_mode()?;
        let raw_thread = self.raw_state.take_selected_thread();
        let locked_thread = if self.scheduler_locking.is_locked_by_test() {
            raw_thread
        } else {
            None
        };
        // GDB steps the selected thread over its breakpoint, and cannot resume an exited thread.
        let preferred_thread = locked_thread
            .or_else(|| self.last_stop.get_number("thread-id"))
            .and_then(|number| self.inferiors.find_thread(number))
            .filter(|thread| self.can_resume(thread.target));
        let fallback_thread = self
            .inferiors
            .iter_processes()
            .filter(|(target, _)| self.can_resume(*target))
            .find_map(|(target, _)| self.inferiors.find_first_thread(target));
        let Some(thread) = preferred_thread.or(fallback_thread) else {
            return Err(SessionError::InvalidRequest(
                "the program is not running".into(),
            ));
        };
        if preferred_thread.is_none() {
            self.record(Operation::SelectFrame(FrameId::new(thread, 0)));
        }
        self.record(Operation::Continue);
        self.is_stepping = false;
        // In some dialects, a GPU thread has no thread number.
        let options = if self.is_non_stop {
            "--all".into()
        } else if self.has_gpu && preferred_thread.is_some() && locked_thread.is_none() {
            String::new()
        } else {
            format!("--thread {}", thread.number)
        };
        self.prepare_locking(thread.target)?;
        self.continue_thread(thread.target, &options)
    }

    fn run_target_to_stop(&mut self, target: TargetId) -> Result<BackendStop> {
        self.leave_raw_mode()?;
        let (own_stops, mut other_stops) = std::mem::take(&mut self.inferiors.pending_stops)
            .into_iter()
            .partition(|record| {
                let thread = self.inferiors.find_stopped_thread(record);
                thread.is_some_and(|thread| thread.target == target)
            });
        self.inferiors.pending_stops = own_stops;
        self.apply_setting("schedule-multiple off")?;
        self.exclusive_target = Some(target);
        let stop = self.wait_for_stop();
        self.exclusive_target = None;
        self.inferiors.pending_stops.append(&mut other_stops);
        let stop = stop?;
        self.apply_setting("schedule-multiple on")?;
        Ok(stop)
    }

    fn step(&mut self, frame_id: FrameId, step: Step) -> Result<()> {
        let mi_command = match step {
            Step::Over => "-exec-next",
            Step::Into => "-exec-step",
            Step::Out => "-exec-finish",
            Step::Instruction => "-exec-step-instruction",
        };
        let options = self.prepare_frame_options(frame_id)?;
        if !self.inferiors.pending_stops.is_empty() {
            return Ok(());
        }
        self.record(Operation::SelectFrame(frame_id));
        self.raw_state.take_selected_thread();
        self.prepare_locking(frame_id.get_target())?;
        self.continued_target = None;
        self.stepped_thread = self.get_thread_number(frame_id.context);
        match self.execute_mi_command(&format!("{mi_command} {options}")) {
            Ok(_) => self.inferiors.stepping_thread = self.stepped_thread,
            Err(error) => self.recover_from_thread_exit(error)?,
        }
        self.record(Operation::Step(step));
        self.is_stepping = true;
        Ok(())
    }

    fn wait_for_stop(&mut self) -> Result<BackendStop> {
        loop {
            if let Some(stop) = self.wait_for_next_stop()? {
                self.check_condition()?;
                return Ok(stop);
            }
        }
    }

    fn interrupt(&mut self) -> Result<()> {
        self.resume()?;
        self.is_interrupt_requested = true;
        self.request_interrupt()
    }

    fn detach(&mut self, target: TargetId) -> Result<()> {
        self.detach_or_kill(target, "detach")
    }

    fn kill(&mut self, target: TargetId) -> Result<()> {
        self.detach_or_kill(target, "kill")
    }
}

impl Gdb {
    fn can_resume(&self, target: TargetId) -> bool {
        self.exclusive_target
            .is_none_or(|exclusive| exclusive == target)
    }

    /// Applies `setting`, which is a name and a value, in GDB and in the replay.
    pub(crate) fn apply_setting(&mut self, setting: &str) -> Result<()> {
        self.execute_mi_command(&format!("-gdb-set {setting}"))?;
        self.record(Operation::Set(setting));
        Ok(())
    }

    /// Writes the script that GDB executes instead of `program`. `shell_arguments` is shell text
    /// that follows the arguments of `launch_info`.
    pub(super) fn write_start_script(
        &mut self,
        program: &Path,
        launch_info: &LaunchInfo,
        shell_arguments: &str,
    ) -> Result<()> {
        let LaunchInfo {
            args,
            env,
            stdin,
            terminal,
            working_directory,
        } = launch_info;
        let suffix = format!(
            "<{} >{} 2>&1 {shell_arguments}",
            quote_shell_argument(stdin),
            quote_shell_argument(terminal)
        );
        let mut script = format!("cd {} || exit\n", quote_shell_argument(working_directory));
        script += &self.installation.overrides.format_restoration();
        script += &Installation::format_start_script(program, args, env, suffix.trim_end());
        let path = self.connection.working_directory().join(START_SCRIPT);
        // Some file systems flush a file synchronously after truncation, so create a new file.
        let _ = fs::remove_file(&path);
        fs::write(path, script)?;
        self.record(Operation::ConfigureLaunch(launch_info));
        Ok(())
    }

    /// Records the executable's address ranges, which distinguish host breakpoint locations from
    /// GPU locations.
    pub(super) fn locate_executable(&mut self) -> Result<()> {
        if self.has_gpu {
            let response = self
                .connection
                .try_execute_command(&format_console_command("", "info files"))?;
            self.inferiors
                .conditions
                .record_executable(&response.console_output);
            self.process_notifications();
        }
        Ok(())
    }

    /// Returns the initial target if no host process exists, and otherwise creates a target
    /// for the same executable.
    pub(super) fn get_or_create_empty_target(&mut self, is_for_core: bool) -> Result<TargetId> {
        self.ensure_stopped()?;
        if !self.inferiors.has_host_process() {
            return Ok(INITIAL_TARGET);
        }
        let mi_command = if is_for_core {
            "-add-inferior --no-connection"
        } else {
            "-add-inferior"
        };
        let fields = self.query_fields(mi_command)?;
        let Some(number) = fields
            .get_string("inferior")
            .and_then(parse_inferior_number)
        else {
            let cause = "gdb's response to `-add-inferior` has no inferior id";
            return Err(self.connection.create_crash_error(cause));
        };
        let target = TargetId(self.inferiors.entries.len() as u32);
        let mut inferior = Inferior::new(number);
        inferior.is_device = true;
        self.inferiors.entries.push(inferior);
        self.record(Operation::AddInferior { is_for_core });
        self.load_program(target)?;
        if self.inferiors.follow_mode != FollowMode::Parent {
            self.update_restrictions()?;
        }
        Ok(target)
    }

    /// Sends the attach `command` and waits until more than `stop_count` stops are pending.
    fn execute_attach(&mut self, command: &str, stop_count: usize) -> Result<()> {
        self.connect_server()?;
        // cuda-gdb emits no result record for a successful attach, so wait for the stop.
        self.connection.send_commands(&[command])?;
        while self.inferiors.pending_stops.len() == stop_count {
            self.wait_for_notification()?;
        }
        // cuda-gdb then resumes and stops the program to attach to the GPU. The next command
        // completes only after that sequence.
        self.execute_mi_command("-gdb-show confirm")?;
        Ok(())
    }

    pub(super) fn wait_for_notification(&mut self) -> Result<()> {
        let result = self.connection.wait_for_notification();
        self.process_notifications();
        result
    }

    /// Returns the signal that interrupts the program.
    ///
    /// GDB's interrupt sends SIGINT to the process group. The program may block SIGINT, untraced
    /// children die from the signal, and gdbserver cannot send the signal after an attach. SIGSTOP
    /// is therefore used, except on a GPU or under a launcher, which only GDB can interrupt.
    fn get_interrupt_signal(&self) -> Signal {
        if self.has_gpu || !self.installation.launcher.is_empty() {
            Signal::SIGINT
        } else {
            Signal::SIGSTOP
        }
    }

    fn request_interrupt(&mut self) -> Result<()> {
        let uses_sigstop = self.get_interrupt_signal() == Signal::SIGSTOP;
        if !self.inferiors.is_running || uses_sigstop && self.pending_interrupt_count > 0 {
            return Ok(());
        }
        self.pending_interrupt_count += 1;
        if !uses_sigstop {
            return self.connection.send_commands(&["-exec-interrupt"]);
        }
        self.connection
            .transcript
            .record_message("SIGSTOP is sent to the program");
        if let Some((_, pid)) = self.inferiors.iter_processes().next() {
            // If the process has just exited, GDB reports the exit instead of the signal.
            let _ = signal::kill(Pid::from_raw(pid.cast_signed()), Signal::SIGSTOP);
        }
        Ok(())
    }

    /// Returns whether `stop` reports a pending interrupt, and if so decrements the pending count.
    pub(super) fn consume_pending_interrupt(&mut self, stop: &StopRecord) -> bool {
        let is_interrupt = self.pending_interrupt_count > 0
            && stop.fields.get_string("reason") == Some("signal-received")
            && stop.fields.get_string("signal-name") == Some(self.get_interrupt_signal().as_str());
        if is_interrupt {
            self.pending_interrupt_count -= 1;
        }
        is_interrupt
    }

    /// Interrupts a running program. A stop that precedes the interrupt stays pending.
    pub(crate) fn ensure_stopped(&mut self) -> Result<()> {
        if self.inferiors.is_running {
            self.stop_running_program()?;
        }
        self.leave_raw_mode()
    }

    fn stop_running_program(&mut self) -> Result<()> {
        self.request_interrupt()?;
        while self.inferiors.is_running {
            self.wait_for_notification()?;
        }
        if !self.is_interrupt_requested
            && let Some(stop) = self.inferiors.pending_stops.pop_back()
        {
            if self.consume_pending_interrupt(&stop) {
                self.record(Operation::Stop {
                    thread: None,
                    is_interrupt: true,
                });
            } else {
                self.inferiors.pending_stops.push_back(stop);
            }
        }
        Ok(())
    }

    /// Executes `command`, which is `detach` or `kill`, and discards the pending stops of `target`.
    fn detach_or_kill(&mut self, target: TargetId, command: &str) -> Result<()> {
        let option = self.prepare_target_option(target)?;
        let inferior = self.inferiors.get_mut(target)?;
        let Some(pid) = inferior.pid else {
            return Ok(());
        };
        let command = if inferior.is_core { "detach" } else { command };
        let is_host_process = !inferior.is_device && !inferior.is_core;
        self.record(match command {
            "detach" => Operation::Detach {
                target,
                is_host_process,
            },
            _ => Operation::Kill(target),
        });
        let has_pending_interrupt = self.pending_interrupt_count > 0
            && self.inferiors.iter_processes().next() == Some((target, pid));
        let mut remaining_stops = std::mem::take(&mut self.inferiors.pending_stops);
        remaining_stops.retain(|stop| {
            self.inferiors
                .find_stopped_thread(stop)
                .is_none_or(|thread| thread.target != target)
        });
        self.execute_mi_command(&format_console_command(&option, command))?;
        self.inferiors.pending_stops = remaining_stops;

        if has_pending_interrupt {
            self.pending_interrupt_count = 0;
            if command == "detach" && self.get_interrupt_signal() == Signal::SIGSTOP {
                // SIGCONT discards the pending SIGSTOP.
                let _ = signal::kill(Pid::from_raw(pid.cast_signed()), Signal::SIGCONT);
            }
        }
        Ok(())
    }
}

impl Gdb {
    /// Adopts the follow mode of GDB's settings, which a raw command may have changed.
    pub(super) fn read_follow_mode(&mut self) -> Result<()> {
        let fork_mode = self.execute_mi_command("-gdb-show follow-fork-mode")?;
        let detach_on_fork = self.execute_mi_command("-gdb-show detach-on-fork")?;
        self.inferiors.follow_mode = match (
            detach_on_fork.fields.get_string("value"),
            fork_mode.fields.get_string("value"),
        ) {
            // Without `follow both`, the exit of a child that stays attached is not a stop.
            (Some("off"), _) if self.inferiors.follow_mode == FollowMode::Both => FollowMode::Both,
            (_, Some("child")) => FollowMode::Child,
            _ => FollowMode::Parent,
        };
        self.update_restrictions()
    }
}
