//! Version numbers and requirements on them, for the `version` and `semver` operators.

use std::cmp::Ordering;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Has `~>`. A prerelease is in a range only if the bound is a prerelease of the same release.
    Loose,
    /// Orders as Semantic Versioning 2.0 does, prereleases included.
    Semver,
}

/// Comparisons that must all hold, as in `>= 1.2, < 2`.
#[derive(Debug)]
pub struct Requirement {
    dialect: Dialect,
    bounds: Vec<(Relation, Version)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Relation {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    /// At least the bound, and different from it only in the last number that it gives, or after.
    Compatible,
}

impl Requirement {
    pub fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        const SIGNS: [(&str, Relation); 8] = [
            ("~>", Relation::Compatible),
            (">=", Relation::AtLeast),
            ("<=", Relation::AtMost),
            ("!=", Relation::NotEqual),
            (">", Relation::Above),
            ("<", Relation::Below),
            ("=", Relation::Equal),
            ("", Relation::Equal),
        ];
        let bound = |text: &str| {
            let (relation, rest) = SIGNS
                .iter()
                .find_map(|(sign, relation)| Some((*relation, text.trim().strip_prefix(sign)?)))?;
            let allowed = dialect == Dialect::Loose || relation != Relation::Compatible;
            Some((relation, Version::parse(rest.trim(), dialect).filter(|_| allowed)?))
        };
        Some(Self { dialect, bounds: text.split(',').map(bound).collect::<Option<_>>()? })
    }

    pub fn allows(&self, text: &str) -> bool {
        let Some(version) = Version::parse(text, self.dialect) else { return false };
        self.bounds.iter().all(|(relation, bound)| self.holds(&version, *relation, bound))
    }

    fn holds(&self, version: &Version, relation: Relation, bound: &Version) -> bool {
        let order = version.compare(bound);
        let comparable = self.dialect == Dialect::Semver
            || !version.is_prerelease()
            || (bound.is_prerelease() && version.compare_release(bound).is_eq());
        match relation {
            Relation::Equal => order.is_eq(),
            Relation::NotEqual => order.is_ne(),
            _ if !comparable => false,
            Relation::Above => order.is_gt(),
            Relation::AtLeast => order.is_ge(),
            Relation::Below => order.is_lt(),
            Relation::AtMost => order.is_le(),
            Relation::Compatible => {
                order.is_ge()
                    && version.is_prerelease() == bound.is_prerelease()
                    && (0..bound.release.len() - 1).all(|at| version.number(at) == bound.number(at))
            }
        }
    }
}

#[derive(Debug)]
struct Version {
    /// Never empty.
    release: Vec<u64>,
    prerelease: Vec<Identifier>,
}

/// Numbers sort before words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Version {
    fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let text = text.split_once('+').map_or(text, |(version, _build)| version);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (release, rest) = text.split_at(end);
        let release = release.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let prerelease = match rest.strip_prefix('-') {
            None if rest.is_empty() => return Some(Self { release, prerelease: Vec::new() }),
            None if dialect == Dialect::Semver => return None,
            hyphenated => hyphenated.unwrap_or(rest),
        };
        let identifier = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '~');
            (!part.is_empty() && part.chars().all(allowed)).then(|| {
                part.parse().map_or_else(|_| Identifier::Word(part.into()), Identifier::Number)
            })
        };
        let prerelease = prerelease.split('.').map(identifier).collect::<Option<_>>()?;
        Some(Self { release, prerelease })
    }

    fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }

    fn number(&self, at: usize) -> u64 {
        self.release.get(at).copied().unwrap_or(0)
    }

    fn compare_release(&self, other: &Self) -> Ordering {
        let places = 0..self.release.len().max(other.release.len());
        places.clone().map(|at| self.number(at)).cmp(places.map(|at| other.number(at)))
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.compare_release(other)
            .then_with(|| other.is_prerelease().cmp(&self.is_prerelease()))
            .then_with(|| self.prerelease.cmp(&other.prerelease))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allows(dialect: Dialect, requirement: &str, version: &str) -> bool {
        Requirement::parse(requirement, dialect).unwrap().allows(version)
    }

    #[test]
    fn the_loose_dialect_has_ranges_and_the_pessimistic_operator() {
        for (requirement, yes, no) in [
            (">= 0.1.0, < 0.2", "0.1.9", "0.2.0"),
            ("1.2", "v1.2.0+build", "1.2.1"),
            ("!= 1.2", "1.2-rc1", "1.2.0"),
            ("> 1.9", "1.10", "1.9.0"),
            ("<= 3", "3.0.0", "3.0.0.1"),
            ("~> 1.2", "1.9.3", "2.0"),
            ("~> 1.2.3", "1.2.9", "1.3.0"),
            ("~> 1.2.3", "1.2.3", "1.2.2"),
            (">= 1.0", "1.6.0", "1.6.0-beta"),
            (">= 1.6.0-alpha", "1.6.0beta", "1.7.0-beta"),
            (">= 0", "1", "linux"),
        ] {
            assert!(allows(Dialect::Loose, requirement, yes), "{requirement} {yes}");
            assert!(!allows(Dialect::Loose, requirement, no), "{requirement} {no}");
        }
    }

    #[test]
    fn semver_orders_prereleases_as_its_specification_does() {
        let rising = ["alpha", "alpha.1", "alpha.beta", "beta", "beta.2", "beta.11", "rc.1"];
        for pair in rising.windows(2) {
            let between = format!("> 1.0.0-{}, < 1.0.0, >= 0.9", pair[0]);
            assert!(allows(Dialect::Semver, &between, &format!("1.0.0-{}", pair[1])), "{pair:?}");
            assert!(!allows(Dialect::Semver, &between, &format!("1.0.0-{}", pair[0])), "{pair:?}");
        }
    }

    #[test]
    fn what_is_not_a_requirement_is_refused() {
        for text in ["", ">=", "1.", "1..2", "=> 1", "1,", "1 2", "1-"] {
            assert!(Requirement::parse(text, Dialect::Loose).is_none(), "{text}");
        }
        for text in ["~> 1.2", "1.0.0beta"] {
            assert!(Requirement::parse(text, Dialect::Semver).is_none(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn whatever_parses_as_a_version_equals_itself(text in "v?[0-9][0-9.]{0,4}[-+.a0é]{0,4}") {
            if let Some(requirement) = Requirement::parse(&text, Dialect::Loose) {
                prop_assert!(requirement.allows(&text));
            }
        }
    }
}
