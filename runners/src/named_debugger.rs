//! A debugger with a name of the user's choice, from `--debugger NAME=PATH`.

use std::path::Path;
use std::sync::Arc;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::features::Features;
use dbgtest_core::runner::{Capability, DebuggerFactory, LaunchConfig};
use dbgtest_core::session::{Result, Session};
use dbgtest_core::tool::Tool;

/// Splits the `argument` `NAME=PATH`. Returns `None` if `argument` has no name, or is the path of
/// an existing file relative to `directory`.
pub fn split_debugger_name<'a>(argument: &'a str, directory: &Path) -> Option<(&'a str, &'a str)> {
    let (name, path) = argument.split_once('=')?;
    let is_path = name.contains('/') || directory.join(argument).is_file();
    (!is_path).then_some((name, path))
}

/// Changes only the name of a debugger. Conditions still test the debugger's own features.
pub(crate) struct NamedDebugger {
    debugger: Arc<dyn DebuggerFactory>,
    tool: Tool,
}

impl NamedDebugger {
    pub(crate) fn new(name: &str, debugger: Arc<dyn DebuggerFactory>) -> Self {
        let tool = Tool {
            name: name.to_owned(),
            ..debugger.tool().clone()
        };
        Self { debugger, tool }
    }
}

impl DebuggerFactory for NamedDebugger {
    fn name(&self) -> &str {
        &self.tool.name
    }

    fn tool(&self) -> &Tool {
        &self.tool
    }

    fn server(&self) -> Option<&Tool> {
        self.debugger.server()
    }

    fn get_features(&self) -> Features {
        self.debugger.get_features()
    }

    fn get_unsupported_reason(
        &self,
        capability: Capability,
        device: &DeviceKind,
    ) -> Option<String> {
        self.debugger.get_unsupported_reason(capability, device)
    }

    fn prestart_debugger(&self) {
        self.debugger.prestart_debugger();
    }

    fn open_session(&self, launch: &LaunchConfig) -> Result<Box<dyn Session>> {
        self.debugger.open_session(launch)
    }
}
