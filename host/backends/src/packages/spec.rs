//! Names a package that is an MCP server, as in `npm:some-server@1.2.3` or `pypi:some-server==1.2.3`.

use std::{fmt, sync::LazyLock};

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    Npm,
    Pypi,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub registry: Registry,
    pub name: String,
    /// For PyPI, such as `[cli]`.
    extras: String,
    /// As it follows the name: `@1.2.3`, `==1.2.3`, a range, or nothing.
    constraint: String,
    /// Which of the package's programs is the server, if the command has said so.
    pub(super) program: Option<String>,
}

impl Package {
    /// Returns `None` for a word that starts with neither `npm:` nor `pypi:`.
    pub fn parse(word: &str) -> Option<Result<Self, String>> {
        let (registry, spec, form) = match word.split_once(':')? {
            ("npm", spec) => (Registry::Npm, spec, "npm:NAME or npm:NAME@VERSION"),
            ("pypi", spec) => (Registry::Pypi, spec, "pypi:NAME or pypi:NAME==VERSION"),
            _ => return None,
        };
        Some(Self::new(registry, spec).ok_or_else(|| format!("write a package as {form}")))
    }

    /// Recognizes a command that fetches a package and runs it, which a sandbox would not let it do.
    /// Returns the package and the server's own arguments.
    pub fn run_by(command: &[String]) -> Option<(Self, &[String])> {
        let (program, mut rest) = command.split_first()?;
        let (registry, names_the_package) =
            match std::path::Path::new(program).file_stem()?.to_str()? {
                "npx" => (Registry::Npm, &["--package", "-p"][..]),
                "uvx" => (Registry::Pypi, &["--from"][..]),
                _ => return None,
            };
        let mut from = None;
        loop {
            let word;
            (word, rest) = rest.split_first()?;
            match word.as_str() {
                "-y" | "--yes" | "-q" | "--quiet" => {}
                flag if from.is_none() && names_the_package.contains(&flag) => {
                    (from, rest) = (Some(rest.first()?), &rest[1..]);
                }
                flag if flag.starts_with('-') => return None,
                _ => {
                    let mut package = Self::new(registry, from.unwrap_or(word))?;
                    package.program = from.map(|_| word.clone());
                    return Some((package, rest));
                }
            }
        }
    }

    fn new(registry: Registry, spec: &str) -> Option<Self> {
        static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"^((?:@[\w.-]+/)?\w[\w.-]*)()(@[\w^~<>=*][\w.^~<>=*|+ -]*)?$",
                r"^(\w[\w.-]*)(\[[\w,.-]+\])?((?:[=<>~!]=|[<>@])[\w.*+!,<>=~-]+)?$",
            ]
            .map(|form| Regex::new(&format!("(?-u){form}")).expect("a valid pattern"))
        });
        // npm and uv would take these for files.
        if [".tgz", ".gz", ".tar", ".whl", ".zip"]
            .iter()
            .any(|end| spec.ends_with(end))
        {
            return None;
        }
        let parts = FORMS[registry as usize].captures(spec)?;
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let constraint = match (registry, part(3)) {
            (Registry::Pypi, "@latest") => String::new(),
            (Registry::Pypi, constraint) => constraint.replacen('@', "==", 1),
            (Registry::Npm, constraint) => constraint.to_owned(),
        };
        Some(Self {
            registry,
            name: part(1).to_owned(),
            extras: part(2).to_owned(),
            constraint,
            program: None,
        })
    }

    /// The name without its npm scope.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub fn without_version(&self) -> Self {
        Self {
            constraint: String::new(),
            ..self.clone()
        }
    }

    /// Returns the version or the range that follows its name, if any.
    pub fn version(&self) -> Option<&str> {
        Some(self.constraint.trim_start_matches(['@', '='])).filter(|version| !version.is_empty())
    }

    /// The package as npm or uv takes it.
    pub(super) fn requirement(&self) -> String {
        format!("{}{}{}", self.name, self.extras, self.constraint)
    }

    pub(super) fn pinned(&self, version: &str) -> Option<Self> {
        let operator = ["@", "=="][self.registry as usize];
        let spec = format!("{}{}{operator}{version}", self.name, self.extras);
        Self::new(self.registry, &spec)
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let registry = ["npm", "pypi"][self.registry as usize];
        write!(f, "{registry}:{}", self.requirement())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_runners_command_names_its_package_unless_it_has_other_options() {
        let found = |command: &str| {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            Package::run_by(&words)
                .map(|(package, rest)| format!("{package} {:?} {rest:?}", package.program))
        };
        assert_eq!(
            found("npx -y @a/b@latest -y").unwrap(),
            r#"npm:@a/b@latest None ["-y"]"#
        );
        assert_eq!(
            found("/bin/uvx a[x]@1.0").unwrap(),
            "pypi:a[x]==1.0 None []"
        );
        assert_eq!(
            found("uvx --from a>=2 b c").unwrap(),
            r#"pypi:a>=2 Some("b") ["c"]"#
        );
        for other in [
            "uvx --with a b",
            "uvx -p 3.12 a",
            "npx github:a/b",
            "npx ./a",
            "npx a/b",
            "npx -y",
            "node a",
        ] {
            assert_eq!(found(other), None, "{other}");
        }
    }

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_package_is_never_an_option_a_path_or_a_url(word in "(npm|pypi):[a1@/:.=#\\[\\] -]{0,8}") {
            if let Ok(package) = Package::parse(&word).unwrap() {
                let requirement = package.requirement();
                prop_assert!(!requirement.starts_with(['-', '.', '/']) && !requirement.contains([':', '#']));
                prop_assert_eq!(Package::parse(&package.to_string()), Some(Ok(package)));
            }
        }
    }
}
