//! The ledger as one line of a summary:
//! ``[Identifiers] order: A1234 B5678; files: /srv/app/a.rs; under /srv/app/: b.rs; ran: `make test` ``

use rustc_hash::FxHashMap;

use super::RankedIdentifier;
use crate::events::mentions::SYMBOLS;
use crate::text::{
    Tokens,
    identifiers::{self, Kind},
};

const MARK: &str = "[Identifiers] ";
const UNDER: &str = "under ";
/// The shortest folder that is left out of paths. A shorter one saves less than naming it costs.
const MIN_FOLDER_BYTES: usize = 12;
/// After this many entries that were too long for the room left, the rest is not tried.
const MAX_MISSES: usize = 8;

/// An identifier or a command, parsed from a summary's section.
pub struct LedgerItem {
    pub text: String,
    pub label: String,
    pub is_command: bool,
    /// Whether it was written whole, and not shortened by a common folder.
    pub is_whole: bool,
    /// About where it stood in the ranking.
    pub position: usize,
}

/// An identifier that has got room, spelled as the section will show it.
struct ChosenItem {
    label: String,
    text: String,
}

/// Removes every section from `summary`, and returns their items.
pub fn take(summary: &mut String) -> Vec<LedgerItem> {
    let mut items = Vec::new();
    let mut rest = String::new();
    for line in summary.split_inclusive('\n') {
        match line.rsplit_once(MARK).and_then(|(before, section)| Some((before, parse(section.trim_end())?)))
        {
            Some((before, parsed)) => {
                items.extend(parsed);
                rest.extend((!before.is_empty()).then_some([before.trim_end(), "\n"]).into_iter().flatten());
            }
            None => rest.push_str(line),
        }
    }
    if !items.is_empty() {
        rest.truncate(rest.trim_end().len());
        *summary = rest;
    }
    items
}

/// Parses a section's items. `None` for prose that only looks like a section.
fn parse(section: &str) -> Option<Vec<LedgerItem>> {
    let mut items = Vec::new();
    for (group_at, group) in section.split("; ").enumerate() {
        let (label, list) = group.split_once(": ").filter(|(label, _)| !label.contains('`'))?;
        let folder = label.strip_prefix(UNDER);
        // Paths are shortened only once the better ones have been written whole.
        let first_position = if folder.is_some() { items.len() } else { group_at };
        let is_commands = list.starts_with('`');
        let texts = list.split(if is_commands { '`' } else { ' ' }).filter(|text| !text.trim().is_empty());
        for (at, text) in texts.enumerate() {
            if !is_commands
                && folder.is_none()
                && label != SYMBOLS
                && identifiers::find(text).next().is_none()
            {
                return None;
            }
            items.push(LedgerItem {
                text: [folder.unwrap_or_default(), text].concat(),
                label: label.to_owned(),
                is_command: is_commands,
                is_whole: folder.is_none(),
                position: first_position + at,
            });
        }
    }
    Some(items)
}

/// Renders as many entries as fit. An exact copy of a path is the safest, so the common folder is left out only
/// when room is short, and last from the best paths and those that calls spell out.
pub fn write(ranked: &[RankedIdentifier<'_>], budget: Tokens) -> String {
    let mut chosen = choose(ranked, budget, None);
    if chosen.len() < ranked.len() {
        let folder = common_folder(&ranked[..ranked.len().min(chosen.len() * 2 + 4)]);
        // More symbols are no reason to shorten a path.
        let count = |chosen: &[ChosenItem]| chosen.iter().filter(|item| item.label != SYMBOLS).count();
        let shortened = folder.map(|folder| choose(ranked, budget, Some(folder)));
        chosen = shortened.filter(|shortened| count(shortened) > count(&chosen)).unwrap_or(chosen);
    }
    loop {
        let section = join(&chosen);
        if budget.holds(&section) {
            return section;
        }
        chosen.truncate(chosen.len() - chosen.len().div_ceil(50));
    }
}

/// The items that fit `budget`, best first.
fn choose(ranked: &[RankedIdentifier<'_>], budget: Tokens, folder: Option<&str>) -> Vec<ChosenItem> {
    let mut chosen = Vec::new();
    let mut labels = rustc_hash::FxHashSet::default();
    let mut used = Tokens::of(MARK.trim_end()) - Tokens(1);
    let mut misses = 0;
    for entry in ranked {
        let whole_until = budget * if entry.is_typed { 8 } else { 6 } / 10;
        let folder = folder.filter(|_| used > whole_until && entry.kind == Some(Kind::Path));
        let within = folder.and_then(|folder| Some((folder, entry.text.strip_prefix(folder)?)));
        let (label, item) = match within {
            Some((folder, rest)) if !rest.is_empty() => (format!("{UNDER}{folder}"), rest.to_owned()),
            _ if entry.kind.is_none() => (label(entry).to_owned(), format!("`{}`", entry.text)),
            _ => (label(entry).to_owned(), entry.text.to_owned()),
        };
        let heading = if labels.contains(&label) { Tokens::ZERO } else { Tokens::of(&format!("; {label}:")) };
        let cost = heading + Tokens::of(&format!(" {item}"));
        if used + cost <= budget {
            used += cost;
            labels.insert(label.clone());
            chosen.push(ChosenItem { label, text: item });
        } else if misses == MAX_MISSES {
            break;
        } else {
            misses += 1;
        }
    }
    chosen
}

fn label<'a>(entry: &RankedIdentifier<'a>) -> &'a str {
    match entry.kind {
        None => "ran",
        Some(Kind::Path | Kind::File) => "files",
        Some(Kind::Url) => "urls",
        Some(Kind::Email) => "email",

        Some(_) if !entry.label.is_empty() => entry.label,
        Some(Kind::Version) => "version",
        Some(Kind::Amount) => "amount",
        Some(Kind::Date) => "date",
        Some(_) => "ids",
    }
}

fn join(chosen: &[ChosenItem]) -> String {
    let mut groups: Vec<String> = Vec::new();
    let mut group_of = FxHashMap::default();
    for ChosenItem { label, text } in chosen {
        let at = *group_of.entry(label).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => group.extend([" ", text]),
            None => groups.push(format!("{label}: {text}")),
        }
    }
    if groups.is_empty() { String::new() } else { format!("{MARK}{}", groups.join("; ")) }
}

/// The folder whose removal saves the most. One that a call named on its own, such as a working
/// directory, is preferred, because paths within it are then spelled as the agent spells them.
fn common_folder<'a>(ranked: &[RankedIdentifier<'a>]) -> Option<&'a str> {
    let mut savings: FxHashMap<&str, usize> = FxHashMap::default();
    for entry in ranked.iter().filter(|entry| entry.kind == Some(Kind::Path)) {
        for (at, _) in entry.text.match_indices('/').filter(|(at, _)| *at >= MIN_FOLDER_BYTES) {
            savings.entry(&entry.text[..=at]).and_modify(|saved| *saved += at).or_insert(0);
        }
    }
    for entry in ranked {
        if let Some(saved) = savings.get_mut(format!("{}/", entry.text).as_str()) {
            *saved *= 2;
        }
    }
    let best = savings.into_iter().max_by_key(|&(folder, saved)| (saved, folder));
    best.filter(|(_, saved)| *saved > 0).map(|(folder, _)| folder)
}
