//! Writes a file that may be executed next.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Writes `contents` to `path`, and waits until no process has the file open for writing.
///
/// A child that another thread forks during the write inherits the descriptor. Until that child
/// closes the descriptor, executing the file fails with `ETXTBSY`.
pub fn write_executable(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(contents)?;
    // The lock lasts until every copy of the descriptor is closed. A file system may have no locks.
    if file.lock().is_ok() {
        drop(file);
        File::open(path)?.lock_shared()?;
    }
    Ok(())
}
