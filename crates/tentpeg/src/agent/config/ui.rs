//! The `ui` block. Nothing in it keeps an agent from starting.

use jobspec::hcl1::Body;

use super::reading::{NOT_YET, Unhonoured, leniently, set};

pub(super) fn read(top: &mut Body, enabled: &mut bool, unhonoured: &mut Unhonoured) {
    let Some(mut block) = leniently(top, "ui", Body::block, unhonoured) else { return };
    set(enabled, leniently(&mut block, "enabled", Body::bool, unhonoured));
    unhonoured.ignore(&mut block, &["consul", "label", "show_cli_hints", "vault"], NOT_YET);
    unhonoured.ignore(&mut block, &["content_security_policy"], "the UI's policy is fixed");
    unhonoured.ignore_rest(&block, "the only key of ui that Tentpeg honours is \"enabled\"");
}

#[cfg(test)]
mod tests {
    use crate::agent::config::tests::{BOTH, load};

    #[test]
    fn it_is_on_until_a_file_turns_it_off() {
        let has_ui = |text| load(&[BOTH, text], &[]).map(|config| config.has_ui);
        assert_eq!(has_ui(r#"ui { label { text = "staging" } }"#), Ok(true));
        assert_eq!(has_ui("ui { enabled = false }"), Ok(false));
    }

    #[test]
    fn what_earlier_releases_ignored_is_named_and_not_refused() {
        for text in ["ui = true", "ui { enable = false }", r#"ui { enabled = "maybe" }"#] {
            let config = load(&[BOTH, text], &[]).unwrap();
            assert_eq!((config.has_ui, config.ignored.len()), (true, 1), "{text}");
        }
    }
}
