//! Tracks whether a token is in the body of a kernel or of a function that only the device runs.

/// The execution space specifiers of a declaration.
#[derive(Clone, Copy)]
struct Specifiers {
    is_device: bool,
    is_host: bool,
    /// The number of brackets that enclose the declaration.
    depth: usize,
}

#[derive(Default)]
pub(super) struct DeviceScope {
    /// The number of open parentheses and braces.
    depth: usize,
    /// The specifiers of the current declaration, until the declaration's body or end.
    specifiers: Option<Specifiers>,
    /// The number of brackets that enclose the current device function.
    function_depth: Option<usize>,
}

impl DeviceScope {
    pub fn is_in_device_function(&self) -> bool {
        self.function_depth.is_some()
    }

    /// Updates the state for the next token, whose text is `text`.
    pub fn process_token(&mut self, text: &[u8]) {
        match text {
            b"__global__" | b"__device__" | b"__host__" => {
                let specifiers = self.specifiers.get_or_insert(Specifiers {
                    is_device: false,
                    is_host: false,
                    depth: self.depth,
                });
                specifiers.is_host |= text == b"__host__";
                specifiers.is_device |= text != b"__host__";
            }
            b"(" => self.depth += 1,
            b"{" => {
                let specifiers = self.specifiers.take_if(|entry| entry.depth == self.depth);
                if specifiers.is_some_and(|entry| entry.is_device && !entry.is_host) {
                    self.function_depth.get_or_insert(self.depth);
                }
                self.depth += 1;
            }
            b")" | b"}" => {
                self.depth = self.depth.saturating_sub(1);
                self.function_depth.take_if(|depth| *depth == self.depth);
                self.specifiers.take_if(|entry| entry.depth > self.depth);
            }
            b";" => self.specifiers = None,
            _ => {}
        }
    }
}
