//! Reading the file that an argument names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use jobspec::Source;
use jobspec::limits::MAX_FILE_BYTES;

/// Reads a file, or standard input for `-`. It stops one byte past what the parsers accept.
pub fn read(path: &Path) -> Result<Source> {
    let limit = MAX_FILE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let (name, result) = if path == Path::new("-") {
        ("<stdin>".to_owned(), io::stdin().take(limit).read_to_end(&mut bytes))
    } else {
        let result = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
        (path.display().to_string(), result)
    };
    result.with_context(|| format!("cannot read {name}"))?;
    Ok(Source::new(name, bytes))
}
