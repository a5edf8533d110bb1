//! The chosen profile in `~/.aws/config` and `~/.aws/credentials`.
//!
//! These are not quite INI files: a setting with no value opens a group of the deeper lines below it.

use std::collections::HashMap;
use std::io::ErrorKind;

use crate::error::{Culprit, Result, fault};
use crate::storage::remote::settings::{file_named_by, misconfigured, variable};
use crate::wording::{describe, quoted};

/// A setting in a group is named like `s3.endpoint_url`. An empty one is left out.
pub type Section = HashMap<String, String>;

pub struct Profile {
    pub name: String,
    pub config: Section,
    pub credentials: Section,
    /// The `services` section that it names. None if that is missing.
    services: Option<Section>,
}

impl Profile {
    pub fn chosen() -> Result<Profile> {
        let name = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE")).unwrap_or("default".into());
        let mut sections = read("AWS_CONFIG_FILE", "~/.aws/config")?;
        let bare = sections.remove("default").filter(|_| name == "default");
        let config = [bare, sections.remove(&format!("profile {name}"))].into_iter().flatten().reduce(merged);
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?.remove(&name);
        if name != "default" && config.is_none() && credentials.is_none() {
            let error = fault!(
                "there is no AWS profile {}", quoted(name.as_bytes());
                "check `AWS_PROFILE`; its section is `[profile NAME]` in ~/.aws/config, or `[NAME]` in the credentials"
            );
            return Err(error.blaming(Culprit::Machine));
        }
        let config = config.unwrap_or_default();
        let credentials = credentials.unwrap_or_default();
        let services = match credentials.get("services").or(config.get("services")) {
            Some(services) => sections.remove(&format!("services {services}")),
            None => Some(Section::new()),
        };
        Ok(Profile { name, config, credentials, services })
    }

    pub fn get(&self, setting: &str) -> Option<String> {
        self.credentials.get(setting).or(self.config.get(setting)).cloned()
    }

    /// The variable that is `AWS_` and the name of `setting`, or else the setting.
    pub fn get_unless_overridden(&self, setting: &str) -> Option<String> {
        variable(&format!("AWS_{}", setting.to_ascii_uppercase())).or_else(|| self.get(setting))
    }

    /// The endpoint that the profile gives `service`, such as `s3`.
    pub fn endpoint(&self, service: &str) -> Result<Option<String>> {
        let fix = "the profile names a `services` section that ~/.aws/config lacks; add `[services NAME]`";
        let services = self.services.as_ref().ok_or_else(|| misconfigured("S3", fix))?;
        let setting = format!("{service}.endpoint_url");
        // The last form is that of a plugin of AWS's command, which several other providers of S3 document.
        Ok(services.get(&setting).cloned().or_else(|| self.get("endpoint_url")).or_else(|| self.get(&setting)))
    }
}

fn merged(mut earlier: Section, later: Section) -> Section {
    earlier.extend(later);
    earlier
}

fn read(variable: &str, usual: &str) -> Result<HashMap<String, Section>> {
    let path = file_named_by(variable, usual);
    let shown = quoted(path.as_os_str().as_encoded_bytes());
    let bytes = match std::fs::read(&path) {
        Ok(bytes) => bytes,
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        Err(cause) => return Err(misconfigured("S3", &format!("cannot read {shown}: {}", describe(&cause)))),
    };
    let mend = |line| misconfigured("S3", &format!("line {line} of {shown} should be `[SECTION]` or `NAME = VALUE`"));
    parse(&String::from_utf8_lossy(&bytes)).map_err(mend)
}

/// Fails with the number of the first line that makes no sense.
fn parse(text: &str) -> Result<HashMap<String, Section>, usize> {
    let mut sections = HashMap::<String, Section>::new();
    let mut title = None;
    // The last setting that is in no group, with its depth and whether it opens one.
    let mut outer: Option<(String, usize, bool)> = None;
    for (number, line) in (1_usize..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let depth = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[') {
            let (inside, _) = rest.split_once(']').ok_or(number)?;
            let words: Vec<_> = inside.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
            sections.entry(title.insert(words.join(" ")).clone()).or_default();
            outer = None;
            continue;
        }
        let section = title.as_ref().and_then(|title| sections.get_mut(title)).ok_or(number)?;
        let above = outer.as_ref().filter(|(_, outer_depth, _)| depth > *outer_depth);
        if let Some((name, _, false)) = above
            && let Some(command) = section.get_mut(name).filter(|_| name == "credential_process")
        {
            *command = format!("{command} {line}");
            continue;
        }
        let (name, value) = line.split_once(['=', ':']).ok_or(number)?;
        let mut name = name.trim().to_ascii_lowercase();
        // A command's own quotes may hold a `#` or a `;`.
        let value = if name == "credential_process" { value } else { without_comment(value) }.trim();
        match above {
            Some((group, _, true)) => name = format!("{group}.{name}"),
            _ => outer = Some((name.clone(), depth, value.is_empty())),
        }
        if !value.is_empty() {
            section.insert(name, value.into());
        }
    }
    Ok(sections)
}

fn without_comment(value: &str) -> &str {
    let mut marks = value.match_indices(['#', ';']).map(|(at, _)| &value[..at]);
    marks.find(|before| before.ends_with([' ', '\t'])).unwrap_or(value)
}
