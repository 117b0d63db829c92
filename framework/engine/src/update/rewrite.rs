//! Replaces placeholders in a file atomically, and preserves every other byte.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use dbgtest_core::diagnostic::decode_text;

use crate::diagnostic::{FileDiagnostic, format_relative_path};

/// Applies `replacements`, which are keyed by the offset of a `?` in `text`, to the file at the
/// canonical `path`. Fails if `text` is no longer the file's decoded contents.
pub(super) fn replace_placeholders(
    path: &Path,
    text: &str,
    replacements: &BTreeMap<usize, String>,
) -> Result<(), FileDiagnostic> {
    let name = format_relative_path(path);
    match rewrite_file(path, text, replacements) {
        Ok(true) => Ok(()),
        Ok(false) => {
            let message = format!("{name} was modified during the run, and is not updated");
            Err(FileDiagnostic::new(message).with_help("run `dbgtest --update` again"))
        }
        Err(error) => Err(FileDiagnostic::new(format!(
            "cannot update {name}: {error}"
        ))),
    }
}

/// Returns false, and writes nothing, if the file differs from `text`.
fn rewrite_file(
    path: &Path,
    text: &str,
    replacements: &BTreeMap<usize, String>,
) -> io::Result<bool> {
    let bytes = fs::read(path)?;
    if decode_text(&bytes) != text {
        return Ok(false);
    }
    let metadata = fs::metadata(path)?;
    // A rename would replace a file that the user has protected.
    if metadata.permissions().readonly() {
        return Err(io::Error::other("the file is read-only"));
    }
    let mut new_file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new_file.write_all(&splice_bytes(&bytes, text, replacements))?;
    // Only root can keep another user's ownership.
    let _ = fchown(&new_file, Some(metadata.uid()), Some(metadata.gid()));
    new_file.as_file().set_permissions(metadata.permissions())?;
    new_file.as_file().sync_all()?;
    // The write can take long enough for an editor to save the file.
    if fs::read(path)? != bytes {
        return Ok(false);
    }
    new_file.persist(path)?;
    Ok(true)
}

/// Applies `replacements` to `bytes`, the encoded form of `text`. A byte-order mark or invalid UTF-8
/// changes the offsets, but both forms have the same sequence of `?` characters.
fn splice_bytes(bytes: &[u8], text: &str, replacements: &BTreeMap<usize, String>) -> Vec<u8> {
    let mut result = Vec::new();
    let mut offsets = text.match_indices('?').map(|(offset, _)| offset);
    for &byte in bytes {
        if byte == b'?'
            && let Some(replacement) = offsets.next().and_then(|offset| replacements.get(&offset))
        {
            result.extend(replacement.as_bytes());
        } else {
            result.push(byte);
        }
    }
    result
}
