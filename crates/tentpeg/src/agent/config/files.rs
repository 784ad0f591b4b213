//! Finds and reads what `-config` names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jobspec::limits::MAX_FILE_BYTES;
use jobspec::{Diagnostic, Source};

/// The file, or a directory's own `.hcl` and `.json` files in the order of their names.
pub(super) fn read(path: &Path) -> Vec<Result<Source, Diagnostic>> {
    let failure = |path: &Path, error| {
        Diagnostic::new(format!("cannot read configuration {}: {error}", path.display()))
    };
    match if path.is_dir() { list(path) } else { Ok(vec![path.to_owned()]) } {
        Ok(files) => files.iter().map(|it| read_file(it).map_err(|why| failure(it, why))).collect(),
        Err(error) => vec![Err(failure(path, error))],
    }
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.as_bytes();
        // Emacs's locks and macOS's resource forks keep the extension of the file that they are for.
        let is_litter = name.starts_with(b".#") || name.starts_with(b"._");
        if (name.ends_with(b".hcl") || name.ends_with(b".json")) && !is_litter && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn read_file(path: &Path) -> io::Result<Source> {
    // One byte over the limit is enough for the parser to refuse it.
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Source::new(path.display().to_string(), bytes))
}
