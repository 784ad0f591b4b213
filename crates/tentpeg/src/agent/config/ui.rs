//! The `ui` block.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;

use super::reading::{NOT_YET, Unhonoured, set};

pub(super) fn read(
    mut block: Body,
    enabled: &mut bool,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    set(enabled, block.bool("enabled")?);
    unhonoured.ignore(&mut block, &["consul", "label", "show_cli_hints", "vault"], NOT_YET);
    unhonoured.ignore(&mut block, &["content_security_policy"], "the UI's policy is fixed");
    block.finish()
}

#[cfg(test)]
mod tests {
    use crate::agent::config::tests::{BOTH, load};

    #[test]
    fn it_is_on_until_a_file_turns_it_off() {
        let has_ui = |text| load(&[BOTH, text], &[]).map(|config| config.has_ui);
        assert_eq!(has_ui(r#"ui { label { text = "staging" } }"#), Ok(true));
        assert_eq!(has_ui("ui { enabled = false }"), Ok(false));
        assert!(has_ui("ui { enable = false }").unwrap_err().contains(r#"mean "enabled""#));
    }
}
