//! Sums of a download, and the lists that publishers give of them.

use md5::{Digest, Md5};
use model::HashAlgorithm;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};

use super::Error;

pub(super) struct Verifier {
    algorithm: HashAlgorithm,
    expected: String,
    state: State,
}

enum State {
    Md5(Md5),
    Sha(Box<Context>),
}

impl Verifier {
    pub fn new(algorithm: HashAlgorithm, expected: &str) -> Self {
        let sha = |kind| State::Sha(Box::new(Context::new(kind)));
        let state = match algorithm {
            HashAlgorithm::Md5 => State::Md5(Md5::new()),
            HashAlgorithm::Sha1 => sha(&SHA1_FOR_LEGACY_USE_ONLY),
            HashAlgorithm::Sha256 => sha(&SHA256),
            HashAlgorithm::Sha512 => sha(&SHA512),
        };
        Self { algorithm, expected: expected.to_ascii_lowercase(), state }
    }

    /// For the file `name`, from a list in the style of GNU's `sha256sum` or of BSD's `sha256`. A sum
    /// with no name is for any file.
    pub fn from_list(list: &str, name: &str) -> Option<Self> {
        let entries = || list.lines().filter_map(entry);
        let exact = entries().find(|(_, _, file)| file.trim_start_matches("./") == name);
        let is_alike = |file: &str| file.is_empty() || file.rsplit('/').next() == Some(name);
        let (algorithm, sum, _) = exact.or_else(|| entries().find(|it| is_alike(it.2)))?;
        Some(Self::new(algorithm, sum))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Md5(state) => state.update(bytes),
            State::Sha(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        let sum = match self.state {
            State::Md5(state) => state.finalize().to_vec(),
            State::Sha(state) => state.finish().as_ref().to_vec(),
        };
        let found: String = sum.iter().map(|byte| format!("{byte:02x}")).collect();
        match found == self.expected {
            true => Ok(()),
            false => Err(Error::Mismatch {
                algorithm: self.algorithm.name(),
                found,
                expected: self.expected,
            }),
        }
    }
}

/// A sum, and the file that it is of.
fn entry(line: &str) -> Option<(HashAlgorithm, &str, &str)> {
    let line = line.trim();
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(algorithm) = HashAlgorithm::of(first) {
        return Some((algorithm, first, rest.trim_start().trim_start_matches('*')));
    }
    let (file, sum) = line.split_once('(')?.1.rsplit_once(')')?;
    let sum = sum.trim_start_matches([' ', '=']);
    Some((HashAlgorithm::of(sum)?, sum, file))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OF_ABC: [&str; 4] = [
        "900150983cd24fb0d6963f7d28e17f72",
        "A9993E364706816ABA3E25717850C26C9CD0D89D",
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
         2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
    ];

    proptest! {
        #[test]
        fn a_files_sum_is_found_in_each_style_among_any_other_lines(
            sum in prop::sample::select(&OF_ABC[..]),
            style in prop::sample::select(&["S  F", "S *F", "S\t./F\r", "X (F) = S", "X(dist/F)= S", "S"][..]),
            name in "[a-z][a-z (.]{0,6}[a-z]",
            noise in "[ -~é\n]{0,40}",
        ) {
            let line = style.replace('F', &name).replace('S', sum);
            let list = format!("{noise}\n{}  other-{name}\n{line}\n", "0".repeat(64));
            for (content, is_right) in [("abc", true), ("abd", false)] {
                let mut verifier = Verifier::from_list(&list, &name).unwrap();
                verifier.update(content.as_bytes());
                prop_assert_eq!(verifier.finish().is_ok(), is_right);
            }
            prop_assert_eq!(Verifier::from_list(&list, "0").is_some(), style == "S");
        }
    }
}
