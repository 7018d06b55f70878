//! Turns an edit of `zmcp.toml` into the next config of a running server.
//!
//! A mistake fails closed and affects only its own entry: that entry is turned off, and the rest of
//! the edit applies. So a typo in one table never delays the revocation of a token or a grant in
//! another table.

use std::collections::BTreeMap;

use zmcp_common::problem::Problem;

use super::{
    Config, LoadedConfig, Overrides, VirtualTool,
    file::{MisplacedKeys, Mistake},
};

impl LoadedConfig {
    /// Turns off everything that a mistake may affect. This is for commands such as `zmcp check`,
    /// which continue after a mistake and have no running config to compare with.
    pub(super) fn turn_off_affected_entries(&mut self) {
        if self.unreadable.is_some() {
            self.config.folders.plugins.clear();
        }
        let as_read = self.config.clone();
        for Mistake {
            entry, misplaced, ..
        } in &self.mistakes
        {
            if let Some((section, key)) = entry {
                self.config.turn_off(section, key, &as_read);
            }
            if let Some(misplaced) = misplaced {
                self.config.turn_off_misplaced_entries(misplaced.clone());
            }
        }
    }
}

impl Config {
    /// Rereads the file and returns the config that should replace this one. Blocks.
    ///
    /// Fails if the file is unreadable, deleted or empty. The current config then stays in force,
    /// because falling back to the defaults would lift the operator's restrictions. A
    /// change to the stored secrets applies even then, since it may revoke a key.
    pub fn edited(&self, overrides: &Overrides) -> Result<Self, Problem> {
        self.read_again(overrides, None).or_else(|problem| {
            let problem = problem.adding("; the last good config stays");
            match self.read_again(overrides, Some(self)) {
                Ok(mut next) if next.environment != self.environment => {
                    if self.source.is_unfinished {
                        next.allow_no_more_than(self);
                    }
                    next.keep_restrictions_of(self);
                    next.problems.push(problem);
                    Ok(next)
                }
                _ => Err(problem),
            }
        })
    }

    fn read_again(&self, overrides: &Overrides, text_of: Option<&Self>) -> Result<Self, Problem> {
        let loaded = Self::read(overrides, text_of)
            .map_err(|error| Problem::new(&self.file, format!("{error:#}")))?;
        if let Some(problem) = loaded.unreadable {
            return Err(problem);
        } else if self.has_file && !loaded.config.has_file {
            return Err(Problem::new(&self.file, "it is gone"));
        } else if loaded.is_empty && text_of.is_none() && loaded.config != *self {
            return Err(Problem::new(&self.file, "it is empty"));
        }
        let mut next = loaded.config;
        if !loaded.has_keys {
            // The file has only comments. A generator may have written just its header so far, or
            // every line may be commented out.
            next.secrets.add_all(&self.secrets);
            let defaults = next.clone();
            next.keep_restrictions_of(self);
            if next != defaults {
                next.problems.push(Problem::new(
                    &self.file,
                    "it has only comments, so what it restricted stays off; to return to the defaults, leave a `[server]` line in it",
                ));
            }
        }
        if !loaded.mistakes.is_empty() {
            // Keep redacting the old secrets: one that was dropped because of a mistake will be in
            // use again once the mistake is fixed.
            next.secrets.add_all(&self.secrets);
        }
        if loaded
            .mistakes
            .iter()
            .any(|mistake| mistake.misplaced.is_some())
        {
            next.keep_restrictions_of(self);
        }
        for Mistake {
            flaw,
            entry,
            misplaced,
        } in loaded.mistakes
        {
            let consequences = [
                entry.map(|(section, key)| next.turn_off(&section, &key, self)),
                misplaced.map(|misplaced| next.turn_off_misplaced_entries(misplaced)),
            ];
            let consequences: Vec<String> = consequences.into_iter().flatten().collect();
            let until = format!("; until that is corrected, {}", consequences.join(", and "));
            next.problems.push(flaw.in_file(&self.file).adding(&until));
        }
        next.problems.extend(loaded.unusable_folders);
        next.keep_restart_only_settings_of(self);
        Ok(next)
    }

    /// Turns off each entry that is new or changed since `running`.
    ///
    /// This is for a file that its writer still has open, in which any table may lack its last
    /// lines. Waiting for the file to be closed could postpone a revocation forever.
    pub fn allow_no_more_than(&mut self, running: &Self) {
        self.source.is_unfinished = true;
        let as_written = self.clone();
        self.secrets.add_all(&running.secrets);
        self.keep_restrictions_of(running);
        self.suspended_plugins
            .extend(running.suspended_plugins.iter().cloned());
        let (auth, earlier) = (&as_written.auth, &running.auth);
        let is_local_new = auth.local != earlier.local || earlier.is_local_suspended;
        let entries = changed("plugins", &as_written.plugins, &running.plugins)
            .chain(changed(
                "upstreams",
                &as_written.upstreams,
                &running.upstreams,
            ))
            .chain(changed("tools", &as_written.tools, &running.tools))
            .chain((auth.jwt != earlier.jwt).then_some(("auth", "jwt")))
            .chain(is_local_new.then_some(("auth", "local")));
        for (section, key) in entries {
            self.turn_off(section, key, running);
        }
        if let Some(tokens) = &mut self.auth.tokens {
            tokens.retain(|token| earlier.static_tokens().contains(token));
        }
        if *self != as_written {
            self.problems.push(Problem::new(
                &self.file,
                "it is still open for writing, so until it is closed or saved again, each entry that it adds or changes is off",
            ));
        }
    }

    /// Turns off the entry that has a mistake. Returns a description of the effect, for the log.
    fn turn_off(&mut self, section: &str, key: &str, running: &Self) -> String {
        match (section, key) {
            ("plugins", name) => {
                self.suspended_plugins.insert(name.to_owned());
                format!("the plugin `{name}` is off")
            }
            ("upstreams", name) => {
                self.upstreams.entry(name.to_owned()).or_default().enabled = false;
                format!("the upstream `{name}` is off")
            }
            ("tools", name) => {
                match self.tools.remove(name) {
                    Some(tool) => self.suspended_tools.push((name.to_owned(), tool)),
                    // Its `from` could not be read, so it may be meant to wrap any plugin's tool.
                    None => self.suspend_newly_exposed_plugins(running),
                }
                self.keep_raw_tools_hidden(running);
                format!("the virtual tool `{name}` is off")
            }
            ("auth", "local") => {
                self.auth.is_local_suspended = true;
                "calls over stdio are refused".to_owned()
            }
            ("auth", _) => {
                // A token table with a mistake has already been dropped. Even if it was the only
                // one, HTTP must still require a token.
                self.auth.tokens.get_or_insert_default();
                if key == "jwt" {
                    self.auth.jwt = None;
                    "no JWT is accepted".to_owned()
                } else {
                    "only tokens without a mistake are accepted".to_owned()
                }
            }
            ("folders", _) => {
                self.exclude_new_home_folders(running);
                "that key names no folder".to_owned()
            }
            ("limits", _) => {
                self.limits.raise_none_above(&running.limits);
                "no limit is raised".to_owned()
            }
            ("audit", _) => {
                self.keep_auditing(running);
                "the audit log stays on".to_owned()
            }
            _ => "that value is left out".to_owned(),
        }
    }

    /// Turns off each plugin and hides each raw tool that the misplaced keys may refer to. Returns
    /// a description of the effect, for the log.
    fn turn_off_misplaced_entries(
        &mut self,
        MisplacedKeys { tables, raw_tools }: MisplacedKeys,
    ) -> String {
        self.suspended_plugins.extend(tables);
        let named = (raw_tools.into_iter()).map(|raw| {
            (
                format!("{}.{}", raw.source, raw.tool),
                VirtualTool::wrapping(raw),
            )
        });
        self.suspended_tools.extend(named);
        "no table that has gone lifts a restriction".to_owned()
    }

    /// Keeps the restrictions of `running` that this config merely omits.
    ///
    /// This is for a file in which a missing table may just be misspelt or not yet written. The
    /// file's own restrictions apply, but an omission allows nothing new.
    fn keep_restrictions_of(&mut self, running: &Self) {
        let restricted = (running.plugins.iter())
            .filter(|(_, table)| !table.only_renames())
            .map(|(name, _)| name)
            .chain(&running.suspended_plugins);
        let missing = restricted.filter(|name| !self.plugins.contains_key(*name));
        self.suspended_plugins.extend(missing.cloned());
        let had_identity = running.auth.local.is_some() || running.auth.is_local_suspended;
        self.auth.is_local_suspended |= had_identity && self.auth.local.is_none();
        self.keep_raw_tools_hidden(running);
        self.exclude_new_home_folders(running);
        self.keep_auditing(running);
        self.limits.raise_none_above(&running.limits);
    }

    /// Suspends each plugin that was disabled or suspended in `running`, or that has lost one of
    /// its required scopes since then.
    fn suspend_newly_exposed_plugins(&mut self, running: &Self) {
        let opened = running.plugins.iter().filter(|(name, earlier)| {
            let scopes = &self.plugin(name).scopes;
            !earlier.enabled || earlier.scopes.iter().any(|scope| !scopes.contains(scope))
        });
        let opened: Vec<String> = opened.map(|(name, _)| name.clone()).collect();
        self.suspended_plugins.extend(opened);
        self.suspended_plugins
            .extend(running.suspended_plugins.iter().cloned());
    }

    fn keep_raw_tools_hidden(&mut self, running: &Self) {
        for (name, tool) in running.all_virtual_tools() {
            let is_kept = |(kept_name, kept): &(String, _)| kept_name == name && kept == tool;
            if !self.tools.contains_key(name) && !self.suspended_tools.iter().any(is_kept) {
                self.suspended_tools.push((name.clone(), tool.clone()));
            }
        }
    }

    /// A missing key of `[folders]` defaults to a folder in the home. Removes that default unless
    /// `running` already serves it.
    fn exclude_new_home_folders(&mut self, running: &Self) {
        for (name, folders, served) in [
            (
                "plugins",
                &mut self.folders.plugins,
                &running.folders.plugins,
            ),
            (
                "prompts",
                &mut self.folders.prompts,
                &running.folders.prompts,
            ),
            (
                "resources",
                &mut self.folders.resources,
                &running.folders.resources,
            ),
            ("skills", &mut self.folders.skills, &running.folders.skills),
        ] {
            let in_home = self.places.home.join(name);
            folders.retain(|folder| *folder != in_home || served.contains(folder));
        }
    }

    fn keep_auditing(&mut self, running: &Self) {
        if self.audit_file.is_none() {
            self.audit_file.clone_from(&running.audit_file);
        }
    }

    /// Restores the settings that cannot change without a restart, and reports a problem for each
    /// one that the edit changed.
    fn keep_restart_only_settings_of(&mut self, running: &Self) {
        let mut needs_restart = Vec::new();
        macro_rules! keep {
            ($($table:ident.$key:ident),*) => {$(
                if self.$table.$key != running.$table.$key {
                    self.$table.$key.clone_from(&running.$table.$key);
                    needs_restart.push(concat!(stringify!($table), ".", stringify!($key)));
                }
            )*};
        }
        keep!(server.listen, server.signing_key, server.replica);
        keep!(limits.tasks, limits.task_size, limits.task_lifetime);
        keep!(
            limits.message_size,
            limits.buffered_size,
            limits.calls_in_flight,
            limits.open_streams,
            limits.shutdown_timeout
        );
        keep!(
            limits.connections,
            limits.request_timeout,
            limits.unsent_size,
            limits.sessions,
            limits.session_lifetime
        );
        self.problems.extend(
            needs_restart.into_iter().map(|key| {
                Problem::new(&self.file, format!("the change to `{key}` needs a restart"))
            }),
        );
        // Fail closed: removing the last token must not open the port to everyone.
        if running.auth.is_required() && !self.auth.is_required() {
            self.auth.tokens = Some(Vec::new());
            self.problems.push(Problem::new(
                &self.file,
                "no token is accepted any more; serving HTTP without one needs a restart",
            ));
        }
    }
}

/// Returns the section and name of each table that is new or has changed since `earlier`.
fn changed<'a, T: PartialEq>(
    section: &'a str,
    tables: &'a BTreeMap<String, T>,
    earlier: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    (tables.iter())
        .filter(|(name, table)| earlier.get(*name) != Some(table))
        .map(move |(name, _)| (section, name.as_str()))
}
