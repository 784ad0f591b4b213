//! Functions on paths and files. Those that learn anything of this host need a base directory.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Arguments, Function, function};
use crate::hcl2::value::SequenceKind;
use crate::hcl2::{Outcome, Value};
use crate::limits::{MAX_FILE_BYTES, MAX_NESTING};

/// What looking at one directory entry is charged, which allows about 100,000 of them.
const ENTRY_BYTES: usize = 1024;

/// Linux's own limit on a path, which also bounds the matcher that a pattern compiles to.
const MAX_PATTERN_BYTES: usize = 4096;

pub const FUNCTIONS: &[Function] = &[
    function("abspath", 1..=1, absolute),
    function("basename", 1..=1, |call| call.map_text(base_name)),
    function("dirname", 1..=1, |call| call.map_text(directory_name)),
    function("file", 1..=1, text),
    function("filebase64", 1..=1, |call| Ok(Value::string(BASE64_STANDARD.encode(read(call)?)))),
    function("fileexists", 1..=1, |call| is_file(&resolve(call)?).map(Value::Bool)),
    function("fileset", 2..=2, matching_files),
    function("pathexpand", 1..=1, |call| Ok(Value::string(expand_home(call)?.to_string_lossy()))),
];

fn base_dir<'a>(call: &Arguments<'a>) -> Outcome<&'a Path> {
    call.base_dir
        .ok_or_else(|| "the file system is out of reach when the server reads a job".into())
}

fn expand_home(call: &Arguments) -> Outcome<PathBuf> {
    base_dir(call)?;
    let path = call.text(0)?;
    match path.strip_prefix('~') {
        None => Ok(PathBuf::from(&*path)),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            let home = env::home_dir().ok_or("the home directory is unknown")?;
            Ok(clean(&format!("{}{rest}", home.display())).into())
        }
        Some(_) => Err("only your own home directory can be written with ~".into()),
    }
}

fn resolve(call: &Arguments) -> Outcome<PathBuf> {
    Ok(base_dir(call)?.join(expand_home(call)?))
}

fn describe(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

/// Anything else than a regular file is an error: reading a pipe could wait for ever.
fn is_file(path: &Path) -> Outcome<bool> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => Ok(true),
        Ok(_) => Err(format!("{} is not a regular file", path.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(describe(path)(error)),
    }
}

fn read(call: &Arguments) -> Outcome<Vec<u8>> {
    let path = resolve(call)?;
    if !is_file(&path)? {
        return Err(format!("there is no file {}", path.display()));
    }
    let mut bytes = Vec::new();
    let file = fs::File::open(&path).map_err(describe(&path))?;
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(describe(&path))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("{} passes the limit of {} MiB", path.display(), MAX_FILE_BYTES >> 20));
    }
    Ok(bytes)
}

fn text(call: &Arguments) -> Outcome<Value> {
    let text = String::from_utf8(read(call)?);
    text.map(Value::string)
        .map_err(|_| "the file is not UTF-8 text; filebase64 reads any file".into())
}

fn absolute(call: &Arguments) -> Outcome<Value> {
    let base_dir = base_dir(call)?;
    let directory = std::path::absolute(base_dir).map_err(describe(base_dir))?;
    call.map_text(|path| clean(&directory.join(path).to_string_lossy()))
}

fn base_name(path: &str) -> String {
    let last = path.rsplit('/').find(|name| !name.is_empty());
    last.unwrap_or(if path.is_empty() { "." } else { "/" }).into()
}

fn directory_name(path: &str) -> String {
    clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)])
}

/// The shortest path that means the same, judged by its text alone.
fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut names = Vec::new();
    for name in path.split('/') {
        match (name, names.last()) {
            ("" | ".", _) => {}
            ("..", None) if !root.is_empty() => {}
            ("..", Some(&last)) if last != ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    if root.is_empty() && names.is_empty() {
        ".".into()
    } else {
        root.to_owned() + &names.join("/")
    }
}

fn matching_files(call: &Arguments) -> Outcome<Value> {
    let (root, pattern) = (resolve(call)?, clean(&format!("./{}", call.text(1)?)));
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("the pattern passes the limit of {MAX_PATTERN_BYTES} bytes"));
    }
    let glob =
        globset::GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
    let matcher =
        glob.and_then(|glob| globset::GlobSet::new([glob])).map_err(|error| error.to_string())?;
    // The search starts below the pattern's plain directories, and goes no deeper than it can match.
    let plain = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (start, rest) = pattern.split_at(plain.rfind('/').map_or(0, |slash| slash + 1));
    let depth = if rest.contains("**") { MAX_NESTING } else { rest.matches('/').count() };
    let mut directories = vec![(PathBuf::from(start), depth)];
    let mut found = Vec::new();
    while let Some((directory, depth)) = directories.pop() {
        let full = root.join(&directory);
        if !full.is_dir() {
            continue;
        }
        for entry in fs::read_dir(&full).map_err(describe(&full))? {
            call.budget.charge(ENTRY_BYTES)?;
            let entry = entry.map_err(describe(&full))?;
            let relative = directory.join(entry.file_name());
            if entry.path().is_file() {
                found.extend(
                    matcher.is_match(&relative).then(|| Value::string(relative.to_string_lossy())),
                );
            } else if depth > 0 {
                directories.push((relative, depth - 1));
            }
        }
    }
    Ok(Value::sequence(SequenceKind::Set, found))
}
