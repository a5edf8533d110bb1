//! The local files that match a glob. A folder is read once, and of its entries only the links are looked at.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::listing::ListingBuilder;
use super::{FilePath, Listing, WILDCARDS};
use crate::error::{Result, bail, fault};
use crate::interrupt;
use crate::storage::stamp::Version;
use crate::storage::{parallel, run_state};
use crate::tensor::StringsBuilder;
use crate::wording::{describe, quoted};

/// The files that match the `parts` of a glob, sorted. They are looked for in the folder `shown`, which is empty or
/// ends in a slash, and starts from `base`.
pub fn matches(base: &Path, shown: &str, parts: &[&str]) -> Result<Listing> {
    let run = run_state::current();
    let glob = format!("{}{}", Pattern::escape(shown), parts.join("/"));
    if let Some(listing) = run.recent_walks.find(base, &glob) {
        return Ok(listing);
    }
    let open_parts = parts.iter().skip_while(|part| !part.contains(WILDCARDS)).count();
    let mut level = vec![Visit { shown: shown.into(), folder: base.join(shown), parts, trees: None }];
    let mut found = Vec::new();
    let mut folders = Some(Vec::new());
    while !level.is_empty() {
        let outcomes = parallel::map(level.len(), |position| level[position].look())?;
        for (visit, mut outcome) in std::mem::take(&mut level).into_iter().zip(outcomes) {
            // The folders on the way to the first wildcard may be busy ones, whose other entries don't matter.
            if visit.parts.len() <= open_parts {
                match (&mut folders, outcome.version) {
                    (Some(folders), Some(version)) => folders.push((visit.folder.join("."), version)),
                    _ => folders = None,
                }
            }
            level.append(&mut outcome.below);
            found.push((visit.shown, outcome));
        }
    }
    let listing = joined(base, found);
    if let Some(folders) = folders {
        run.recent_walks.keep(base, glob, &listing, folders);
    }
    Ok(listing)
}

/// One listing of what was `found` in each folder.
fn joined(base: &Path, mut found: Vec<(String, Outcome)>) -> Listing {
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    let files = found.iter().map(|(_, outcome)| outcome.names.count()).sum();
    let bytes = found.iter().map(|(shown, Outcome { names, .. })| shown.len() * names.count() + names.bytes.len());
    let mut listing = ListingBuilder::with_capacity(base, files, bytes.sum());
    for (shown, outcome) in found {
        outcome.order.iter().for_each(|&position| listing.push_path(&shown, outcome.names.get(position)));
        outcome.not_utf8.into_iter().for_each(|file| listing.push_file(file));
    }
    listing.finish().sorted()
}

/// A folder to look into.
struct Visit<'a> {
    /// It is empty or ends in a slash.
    shown: String,
    folder: PathBuf,
    /// What is left of the glob.
    parts: &'a [&'a str],
    /// If a `**` has led here: the real paths of the folder where it began, and of the links that it has followed.
    trees: Option<Vec<PathBuf>>,
}

#[derive(Default)]
struct Outcome<'a> {
    /// The folder's version from before the look. None if it could change again and keep that.
    version: Option<Version>,
    /// Of the files that match.
    names: StringsBuilder,
    /// The positions of the names, in their sorted order.
    order: Vec<usize>,
    /// The files that match, and whose paths can't be spelled exactly.
    not_utf8: Vec<FilePath>,
    below: Vec<Visit<'a>>,
}

/// What a name stands for, once any link is followed.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Folder,
    LinkToFolder,
    Missing,
}

impl Kind {
    fn at(path: &Path) -> Kind {
        path.metadata().map_or(Kind::Missing, |found| if found.is_dir() { Kind::LinkToFolder } else { Kind::File })
    }
}

impl<'a> Visit<'a> {
    fn look(&self) -> Result<Outcome<'a>> {
        interrupt::check()?;
        let version = Version::of_folder(&self.folder.join(".")).filter(|version| version.is_settled());
        let mut outcome = Outcome { version, ..Outcome::default() };
        let stars = self.parts.iter().take_while(|part| **part == "**").count();
        let (part, rest) = self.parts[stars..].split_first().map_or(("*", &[][..]), |(part, rest)| (*part, rest));
        let wanted = part.contains(WILDCARDS).then(|| NamePattern::new(part)).transpose()?;
        let is_exact = self.folder.to_str().is_some();
        let mut crossed = self.trees.clone();
        if stars > 0 || wanted.is_some() {
            let mut take = |name: &OsStr, kind: Kind| {
                if stars > 0 && kind != Kind::File && !name.as_encoded_bytes().starts_with(b".") {
                    let trees =
                        crossed.get_or_insert_with(|| self.folder.join(".").canonicalize().into_iter().collect());
                    outcome.below.extend(self.cross(name, kind, trees)?);
                }
                match wanted.as_ref().is_some_and(|wanted| wanted.matches(name)) {
                    true => self.enter(name, kind, rest, is_exact, &mut outcome),
                    false => Ok(()),
                }
            };
            let matters = |name: &OsStr| stars > 0 || wanted.as_ref().is_some_and(|wanted| wanted.matches(name));
            self.for_each_entry(matters, &mut take)?;
        }
        if wanted.is_none() {
            self.enter(part.as_ref(), Kind::at(&self.folder.join(part)), rest, is_exact, &mut outcome)?;
        }
        outcome.order = sorted_positions(&outcome.names);
        Ok(outcome)
    }

    /// A link is followed, and given to `take`, only if its name `matters`.
    fn for_each_entry(
        &self,
        matters: impl Fn(&OsStr) -> bool,
        mut take: impl FnMut(&OsStr, Kind) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause| fault!("cannot list {}: {}", quoted(self.shown.as_bytes()), describe(&cause));
        let mut links = Vec::new();
        for entry in fs::read_dir(self.folder.join(".")).map_err(failed)? {
            interrupt::check()?;
            let entry = entry.map_err(failed)?;
            let name = entry.file_name();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => take(&name, Kind::Folder)?,
                Ok(kind) if !kind.is_symlink() => take(&name, Kind::File)?,
                _ if matters(&name) => links.push(name),
                _ => {}
            }
        }
        let follow = |position: usize| interrupt::check().map(|()| Kind::at(&self.folder.join(&links[position])));
        links.iter().zip(parallel::map(links.len(), follow)?).try_for_each(|(name, kind)| take(name, kind))
    }

    /// Takes `name` as a file if nothing is left to match, and otherwise as a folder.
    fn enter(
        &self,
        name: &OsStr,
        kind: Kind,
        rest: &'a [&'a str],
        is_exact: bool,
        outcome: &mut Outcome<'a>,
    ) -> Result<()> {
        match (kind, rest) {
            (Kind::File, []) if is_exact && name.to_str().is_some() => outcome.names.push(name.as_encoded_bytes()),
            (Kind::File, []) => outcome.not_utf8.push(FilePath::local(self.spelled(name), self.folder.join(name))),
            (Kind::Folder | Kind::LinkToFolder, [_, ..]) => outcome.below.push(self.inside(name, rest, None)),
            (Kind::Missing, _) if rest.is_empty() || Path::new(name).extension().is_none() => {
                self.refuse_broken_link(name)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The visit with which a `**` goes on into `name`, if it does.
    fn cross(&self, name: &OsStr, kind: Kind, trees: &[PathBuf]) -> Result<Option<Visit<'a>>> {
        let link = match kind {
            Kind::Folder => None,
            Kind::LinkToFolder => match self.folder.join(name).canonicalize() {
                Ok(target) if is_new(&target, trees) => Some(target),
                _ => return Ok(None),
            },
            Kind::Missing if Path::new(name).extension().is_none() => {
                return self.refuse_broken_link(name).map(|()| None);
            }
            Kind::Missing | Kind::File => return Ok(None),
        };
        Ok(Some(self.inside(name, self.parts, Some(trees.iter().cloned().chain(link).collect()))))
    }

    fn inside(&self, name: &OsStr, parts: &'a [&'a str], trees: Option<Vec<PathBuf>>) -> Visit<'a> {
        Visit { shown: self.spelled(name) + "/", folder: self.folder.join(name), parts, trees }
    }

    fn spelled(&self, name: &OsStr) -> String {
        format!("{}{}", self.shown, name.to_string_lossy())
    }

    /// Call it if nothing is found under `name`. A link there stands for data that would be left out.
    fn refuse_broken_link(&self, name: &OsStr) -> Result<()> {
        let Ok(target) = fs::read_link(self.folder.join(name)) else { return Ok(()) };
        bail!(
            "{} is a link to {}, which isn't there",
            quoted(self.spelled(name).as_bytes()), quoted(target.as_os_str().as_encoded_bytes());
            "mount or fetch what it points to, or remove the link"
        )
    }
}

/// Whether a link to `target` leads neither round in a circle, nor to a folder that is reached by its own name.
fn is_new(target: &Path, trees: &[PathBuf]) -> bool {
    let is_hidden = |inner: &Path| inner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    trees.iter().all(|tree| !tree.starts_with(target) && target.strip_prefix(tree).ok().is_none_or(is_hidden))
}

fn sorted_positions(names: &StringsBuilder) -> Vec<usize> {
    // Most names differ soon after what they all begin with, and numbers compare far quicker than strings.
    let shared = (1..names.count()).fold(names.bytes.len(), |shared, position| {
        names.get(0).iter().zip(names.get(position)).take(shared).take_while(|(a, b)| a == b).count()
    });
    let key = |position: usize| {
        let rest = names.get(position).get(shared..).unwrap_or_default();
        u64::from_be_bytes(std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
    };
    let mut keyed: Vec<_> = (0..names.count()).map(|position| (key(position), position)).collect();
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| names.get(a.1).cmp(names.get(b.1))));
    keyed.iter().map(|&(_, position)| position).collect()
}

/// One part of a glob. Its wildcards don't match a leading dot.
enum NamePattern<'a> {
    /// The usual kind, as in `*.jpg`, which needs no matcher.
    Ending(&'a str),
    Other(Pattern),
}

impl<'a> NamePattern<'a> {
    fn new(part: &'a str) -> Result<NamePattern<'a>> {
        match part.strip_prefix('*').filter(|ending| !ending.contains(WILDCARDS)) {
            Some(ending) => Ok(NamePattern::Ending(ending)),
            None => Pattern::new(part)
                .map(NamePattern::Other)
                .map_err(|bad| fault!("{}", bad.msg; "write `**/*.txt` to cross folders, and `[[]` for a bracket")),
        }
    }

    fn matches(&self, name: &OsStr) -> bool {
        let bytes = name.as_encoded_bytes();
        match self {
            NamePattern::Ending(ending) => !bytes.starts_with(b".") && bytes.ends_with(ending.as_bytes()),
            NamePattern::Other(pattern) => {
                let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
                pattern.matches_with(&name.to_string_lossy(), options)
            }
        }
    }
}
