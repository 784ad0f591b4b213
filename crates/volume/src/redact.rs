//! Makes a plugin's error text fit to show. Plugins often quote the command or request that failed.

use model::controller::Call;
use model::protocol::MountTerms;
use model::{MountOptions, Secrets};

const REDACTED: &str = "[redacted]";
const MAX_MESSAGE_BYTES: usize = 1 << 10;
/// Shorter text is hidden only where it stands as a word, or the flag `ro` would garble "error".
const SHORT_BYTES: usize = 4;

/// What one call tells a plugin in confidence.
#[derive(Default)]
pub(crate) struct Confidences(Vec<String>);

impl Confidences {
    pub fn of_call(call: &Call) -> Self {
        let (secrets, options) = match call {
            Call::Create { shape, secrets, .. } | Call::Validate { shape, secrets, .. } => {
                (Some(secrets), Some(&shape.mount_options))
            }
            Call::Expand { usage, secrets, .. } => {
                (Some(secrets), usage.as_ref().map(|usage| &usage.mount_options))
            }
            Call::Attach { usage, secrets, .. } => (Some(secrets), Some(&usage.mount_options)),
            Call::Delete { secrets, .. }
            | Call::Detach { secrets, .. }
            | Call::CreateSnapshot { secrets, .. }
            | Call::DeleteSnapshot { secrets, .. }
            | Call::ListSnapshots { secrets, .. } => (Some(secrets), None),
            Call::Capacity { shape, .. } => (None, Some(&shape.mount_options)),
            Call::ListVolumes { .. } => (None, None),
        };
        Self::new(secrets, options)
    }

    pub fn of_terms(terms: &MountTerms) -> Self {
        Self::new(Some(&terms.secrets), Some(&terms.usage.mount_options))
    }

    /// An undoing call is told nothing, but its plugin may quote what it was told before.
    pub fn of_earlier(terms: Option<&MountTerms>) -> Self {
        terms.map(Self::of_terms).unwrap_or_default()
    }

    fn new(secrets: Option<&Secrets>, options: Option<&MountOptions>) -> Self {
        let mut plain: Vec<&str> = Vec::new();
        for secret in secrets.iter().flat_map(|secrets| secrets.0.values()) {
            plain.extend([secret.as_str(), secret.trim()]);
        }
        for flags in options.iter().flat_map(|options| &options.flags) {
            for flag in flags.split(',').chain([flags.as_str()]) {
                plain.push(flag);
                plain.extend(flag.split_once('=').map(|(_, value)| value));
            }
        }
        let mut forms: Vec<_> = plain.into_iter().flat_map(spellings).collect();
        forms.retain(|form| !form.is_empty());
        forms.sort();
        forms.dedup();
        Self(forms)
    }

    /// One line of bounded length, with none of them in it.
    pub fn redact(&self, text: &str) -> String {
        // All are found before any is replaced, since one may overlap another.
        let mut is_hidden = vec![false; text.len()];
        for secret in &self.0 {
            for (start, _) in text.match_indices(secret) {
                let end = start + secret.len();
                let is_in_word = text[..start].ends_with(char::is_alphanumeric)
                    || text[end..].starts_with(char::is_alphanumeric);
                if secret.len() >= SHORT_BYTES || !is_in_word {
                    is_hidden[start..end].fill(true);
                }
            }
        }
        let mut shown = String::new();
        for (at, letter) in text.char_indices() {
            if shown.len() >= MAX_MESSAGE_BYTES {
                return shown + "...";
            } else if !is_hidden[at] {
                shown.push(if letter.is_control() { ' ' } else { letter });
            } else if at == 0 || !is_hidden[at - 1] {
                shown.push_str(REDACTED);
            }
        }
        shown.trim().to_owned()
    }
}

/// As it is, and as it reads between the quotes of a string literal.
fn spellings(text: &str) -> [String; 3] {
    let unquote = |literal: String| literal[1..literal.len() - 1].to_owned();
    let json = serde_json::Value::from(text).to_string();
    [text.to_owned(), unquote(json), unquote(format!("{text:?}"))]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn confidences(secrets: &[&str], flags: &[&str]) -> Confidences {
        let secrets = secrets.iter().enumerate().map(|(n, it)| (n.to_string(), it.to_string()));
        let flags = flags.iter().map(ToString::to_string).collect();
        let options = MountOptions { fs_type: None, flags };
        Confidences::new(Some(&Secrets(secrets.collect())), Some(&options))
    }

    #[test]
    fn secrets_and_flags_go_and_the_rest_stays() {
        let hidden = confidences(&["abcdef", "defghi", "a\"b\nc", ""], &["ro", "uid=7,pass=tulip"]);
        for (text, shown) in [
            ("key abcdefghi.", "key [redacted]."),
            (r#"bad key "a\"b\nc""#, r#"bad key "[redacted]""#),
            ("error: mount -o ro,uid=7 failed\n", "error: mount -o [redacted],[redacted] failed"),
            ("wrong password 'tulip'", "wrong password '[redacted]'"),
        ] {
            assert_eq!(hidden.redact(text), shown);
        }
    }

    proptest! {
        #[test]
        fn no_part_of_a_secret_shows_wherever_the_text_is_cut(
            secret in "[A-Z]{4,40}", before in "[a-zé\n ]{0,1100}", after in "[a-zé ]{0,200}",
        ) {
            let shown = confidences(&[&secret], &[]).redact(&format!("{before}{secret}{after}"));
            prop_assert!(!shown.contains(|c: char| c.is_uppercase() || c.is_control()));
            prop_assert!(shown.len() < MAX_MESSAGE_BYTES + 20);
        }
    }
}
