//! Go's text templates, as `-t` takes them, over what `-json` would print.

use std::str::FromStr;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use template::{Delimiters, Limits};

use super::{Outcome, output};

#[derive(Debug, Clone)]
pub struct Template(template::Template);

impl FromStr for Template {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(template::Template::parse(text, Delimiters::default())?))
    }
}

/// Ends a command by printing `data` through a template, or else as JSON.
pub fn print(template: Option<&Template>, data: &impl Serialize) -> Outcome {
    let Some(template) = template else { return output::json(data) };
    output::done_with_document(&(template.render(&serde_json::to_value(data)?)? + "\n"))
}

impl Template {
    fn render(&self, data: &Value) -> Result<String> {
        // A list can be of a whole cluster, and the template is its reader's own.
        let limits = Limits {
            output_bytes: 1 << 30,
            memory_bytes: u32::MAX as usize,
            steps: usize::MAX,
            ..Limits::default()
        };
        let text = self.0.apply(data, limits).context("cannot apply the template of -t")?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn render(text: &str) -> Result<String, String> {
        let data = json!([
            {"ID": "a", "Status": "running", "Count": 2, "Meta": {"env": "prod", "x y": "1"}},
            {"ID": "b", "Status": "failed", "Count": 0, "Meta": null, "Tags": ["p", "q"]},
        ]);
        let rendered = text.parse::<Template>().and_then(|template| template.render(&data));
        rendered.map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn templates_give_what_go_would() {
        for (text, expected) in [
            (r#"{{range .}}{{if eq .Status "running"}}{{println .ID}}{{end}}{{end}}"#, "a\n"),
            (
                "{{with (index . 0)}}{{.ID}} {{.Meta.env}}{{end}} {{(index . 1).Tags}}",
                "a prod [p q]",
            ),
            (
                r#"{{range .}}{{printf "%-3s|%2d|%q%%\n" .ID .Count .ID}}{{end}}"#,
                "a  | 2|\"a\"%\nb  | 0|\"b\"%\n",
            ),
            ("{{range $i, $it := .}}{{$i}}={{$it.ID}}/{{len $}} {{end}}", "0=a/2 1=b/2 "),
            ("{{range $k, $v := (index . 0).Meta}}{{$k}}:{{$v}},{{end}}", "env:prod,x y:1,"),
            ("{{range .}}{{range .Meta}}{{.}}{{else}}none{{end}};{{end}}", "prod1;none;"),
            ("{{range .}}{{if .Tags}}t{{else if gt .Count 1}}c{{else}}-{{end}}{{end}}", "ct"),
            ("a \n{{- /* }} */ -}} b {{- -1}} {{`}}\\n`}}", "ab-1 }}\\n"),
            (r#"{{printf "%x" 255 | sprig_upper}}"#, "FF"),
            (r#"{{$n := len .}}{{$n | printf "%s%v" "n" | print}}"#, "n2"),
            (
                r#"{{print 1 2 "a" 3}} {{or 0 "x"}} {{and 0 (index . 9)}} {{not ""}}"#,
                "1 2a3 x 0 true",
            ),
            (
                "{{(index . 1).Meta.env}} {{eq 2 1 2}} {{sprig_toJson (index . 1).Tags}}",
                r#"<no value> true ["p","q"]"#,
            ),
        ] {
            assert_eq!(render(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("{{range .}}", "has no {{end}}"),
            ("{{end}}", "closes nothing"),
            ("{{.ID", "has no \"}}\""),
            ("{{upper .}}", "no function \"upper\""),
            (r#"{{env "HOME"}}"#, "only in a task's template"),
            ("{{.ID}}", "cannot take field \"ID\" of a list"),
            ("{{$x}}", "$x is not declared"),
            ("{{index . 2}}", "out of range"),
            (r#"{{eq 1 "1"}}"#, "cannot compare"),
            (&format!("{{{{{}}}}}", "(".repeat(10_000)), "nested"),
            (&"{{if .}}".repeat(10_000), "nested"),
            (&format!("{{{{1{}}}}}", "|print".repeat(10_000)), "nested"),
        ] {
            let error = render(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_text_comes_through_a_string_literal(text in r"[^\x00-\x1f]*") {
            prop_assert_eq!(render(&format!("{{{{{}}}}}", json!(text))), Ok(text));
        }

        #[test]
        fn no_jumble_of_tokens_panics(
            text in r#"(\{\{(-? ?(\.|\.ID|\$a|:=|,|\(|\)|\||"|é|1|if|else|end|range|index|printf|"%5")){0,6}\}\}){0,4}"#,
        ) {
            let _ = render(&text);
        }
    }
}
