//! Converts breakpoint locations to forms that LLDB resolves.
//!
//! LLDB finds a member of a class template only by the base name, or by a name whose template
//! arguments are in LLDB's own format.

use dbgtest_core::names::{get_base_name, matches_function_name};
use dbgtest_core::session::Result;
use dbgtest_core::stop::{BreakpointLocation, Frame, TargetId, ThreadId};
use serde::Serialize;

use super::driver::{Lldb, get_innermost_frame_id};
use super::messages::RawFrame;
use super::requests::{Request, encode_path};

/// A breakpoint location that LLDB can resolve to addresses.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ResolvedLocation {
    /// A file path and a line number.
    Line(String, u32),
    /// The functions that have any of these names, signatures or mangled names.
    Functions(Vec<String>),
    /// The methods that have this base name.
    Method(String),
}

impl ResolvedLocation {
    fn from_function_name(name: String) -> Self {
        // As a function name, LLDB would parse `operator()` as a function named `operator`.
        if name == "operator()" {
            Self::Method(name)
        } else {
            Self::Functions(vec![name])
        }
    }
}

impl Lldb {
    /// Resolves `location` in `target`. If the result also covers other functions with the same
    /// base name, the second element is the name that a hit must match.
    pub(crate) fn resolve_location(
        &mut self,
        target: Option<TargetId>,
        location: &BreakpointLocation,
    ) -> Result<(ResolvedLocation, Option<String>)> {
        let name = match location {
            BreakpointLocation::Line(source) => {
                let file = encode_path(&source.file)?.to_string();
                return Ok((ResolvedLocation::Line(file, source.line), None));
            }
            BreakpointLocation::Function(name) => name,
        };
        let base_name = get_base_name(name);
        // The match fails for a name that is not C++, or that has a parameter list.
        if base_name == *name || !matches_function_name(name, &format!("{name}()")) {
            return Ok((ResolvedLocation::from_function_name(name.clone()), None));
        }
        let mut functions: Vec<(String, String)> =
            self.connection.execute_request(&Request::FindFunctions {
                target: target.map(|target| target.0),
                base_name: &base_name,
            })?;
        functions.retain(|(signature, _)| matches_function_name(name, signature));
        if functions.is_empty() {
            // The function may be in a library or a GPU code object that is not loaded yet.
            return Ok((
                ResolvedLocation::from_function_name(base_name),
                Some(name.clone()),
            ));
        }
        let mut names = vec![name.clone()];
        names.extend(
            functions
                .into_iter()
                .map(|(_, breakpoint_name)| breakpoint_name),
        );
        Ok((ResolvedLocation::Functions(names), None))
    }

    /// Returns whether `thread` is in a function that has the base name of `name`, but another
    /// scope or other template arguments.
    pub(crate) fn is_in_other_scope(&mut self, thread: ThreadId, name: &str) -> Result<bool> {
        let request = Request::Frames {
            scope: get_innermost_frame_id(thread).into(),
            limit: 1,
        };
        let frames: Vec<RawFrame> = self.connection.execute_request(&request)?;
        Ok(frames
            .into_iter()
            .map(Frame::from)
            .any(|frame| frame.is_in_function(&get_base_name(name)) && !frame.is_in_function(name)))
    }
}
