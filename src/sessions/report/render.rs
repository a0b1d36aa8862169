//! Rendering a report as Markdown.

use std::collections::HashSet;

use super::{Report, SessionWork};
use crate::{
    model::{ORIGIN, Period, REPOSITORY, Spend, dollars},
    sessions::briefing::{last_turn_excerpt, left_open},
    text::{clip, counted, markdown::inline},
};

const MAX_TITLE_CHARS: usize = 120;
const LINE_CHARS: usize = 300;
const MAX_COMMITS: usize = 20;

pub(super) fn markdown(report: &Report, period: Period) -> String {
    let mut text = format!("# Work from {} to {}\n\n", period.start.to_minute(), period.end.to_minute());
    if report.listed.is_empty() {
        return text + "No session has a turn in this period.\n";
    }
    text += &total_line(report);
    let headings = headings(&report.listed);
    let mut done = HashSet::new();
    // A resumed session may repeat the history of another.
    let mut shown = HashSet::new();
    for heading in headings.iter().filter(|heading| done.insert(*heading)) {
        let own = report.listed.iter().zip(&headings).rev().filter(|(_, own)| *own == heading);
        let own: Vec<_> = own.map(|(work, _)| work).collect();
        let spend = Spend::total(own.iter().filter_map(|work| work.spend.as_ref()));
        let cost =
            spend.as_ref().and_then(Spend::cost_label).map(|cost| format!(" ({cost})")).unwrap_or_default();
        text += &format!("\n## {}{cost}\n\n", inline(heading));
        text.extend(own.into_iter().map(|work| session_entry(work, &mut shown)));
    }
    text
}

/// Where a session ran: its repository's path and its project's name.
#[derive(PartialEq, Eq, Hash)]
struct Location {
    path: Option<String>,
    name: Option<String>,
}

/// The heading for each session: its repository's name, or its path where two share a name. Worktrees share a
/// heading, since a removed one no longer says whose it was.
fn headings(listed: &[SessionWork]) -> Vec<String> {
    let location = |work: &SessionWork| Location {
        path: work.item.metadata.get(REPOSITORY).cloned(),
        name: work.item.metadata.get("project").cloned(),
    };
    let is_worktree = |path: &String| path.contains("worktrees");
    let locations: HashSet<_> = listed.iter().map(location).collect();
    let heading = |work| match location(work) {
        Location { path: Some(path), name: Some(name) } if is_worktree(&path) => {
            format!("{name}, in worktrees")
        }
        Location { path: Some(path), name: Some(name) } => {
            let shares_name = |other: &Location| {
                other.name.as_ref() == Some(&name)
                    && other.path.as_ref().is_some_and(|it| *it != path && !is_worktree(it))
            };
            if locations.iter().any(shares_name) { path } else { name }
        }
        Location { path, name } => path.or(name).unwrap_or("No repository".into()),
    };
    listed.iter().map(heading).collect()
}

fn total_line(Report { listed, unlisted_spend }: &Report) -> String {
    let spends: Vec<_> = listed.iter().map(|work| &work.spend).chain(unlisted_spend).collect();
    let mut text = counted(spends.len(), "session", "sessions") + ".";
    if !unlisted_spend.is_empty() {
        text += &format!(" The list has only the newest {}.", listed.len());
    }
    let Some(spend) = Spend::total(spends.iter().copied().flatten()) else {
        return text + " None reports its tokens, so the cost is unknown.\n";
    };
    let unpriced: Vec<_> = spend.unpriced_models.iter().map(|model| inline(model)).collect();
    let without_tokens = spends.iter().filter(|spend| spend.is_none()).count();
    let gaps = [
        (!unpriced.is_empty()).then(|| format!("models with no known price ({})", unpriced.join(", "))),
        (without_tokens > 0).then(|| {
            counted(without_tokens, "session with no token counts", "sessions with no token counts")
        }),
    ];
    let gaps = gaps.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    match spend.cost_usd {
        Some(usd) => {
            text += &format!(" Total cost: {} at list prices, which is not a plan's bill.", dollars(usd));
            text.extend((!gaps.is_empty()).then(|| format!(" It leaves out {gaps}.")));
        }
        None => text += &format!(" The cost is unknown: there are only {gaps}."),
    }
    text.extend(spend.saved_usd.map(|usd| format!(" The proxy saved an estimated {}.", dollars(usd))));
    text + "\n"
}

/// One session's entry. `shown` has the commits and links that the report has given so far.
fn session_entry<'w>(work: &'w SessionWork, shown: &mut HashSet<&'w str>) -> String {
    let commits: Vec<_> =
        work.commits.iter().filter(|it| it.sha.is_empty() || shown.insert(&it.sha)).collect();
    let about = [
        Some(inline(&work.short_id)),
        work.user.as_ref().map(|user| inline(user.as_str())),
        work.spend.as_ref().and_then(Spend::cost_label),
        (commits.len() < work.commits.len()).then(|| "shares earlier commits with a session above".into()),
        (!work.item.dated && work.item.metadata.contains_key(ORIGIN)).then(|| "its log has no dates".into()),
        work.began_earlier.then(|| "begun earlier".into()),
        work.ending.is_none().then(|| "continued later".into()),
    ];
    let title = work.title.as_deref().map(str::trim).filter(|title| !title.is_empty()).unwrap_or("Untitled");
    let about: Vec<_> = about.into_iter().flatten().collect();
    let mut text = format!("- **{}** ({})\n", inline(&clip(title, MAX_TITLE_CHARS)), about.join(", "));
    let mut add = |label: &str, words: &str| text += &format!("  - {label}: {}\n", inline(words));

    if let Some(words) = last_turn_excerpt(&work.card.outcome, LINE_CHARS) {
        add("Reported", &words);
    }
    for commit in commits.iter().take(MAX_COMMITS) {
        add("Commit", &format!("{} {}", commit.sha, commit.subject));
    }
    if commits.len() > MAX_COMMITS {
        add("Further commits", &(commits.len() - MAX_COMMITS).to_string());
    }
    for link in work.links.iter().filter(|link| link.is_ticket() && shown.insert(&link.url)) {
        add("Opened", &link.url);
    }
    if let Some(words) = work
        .ending
        .as_ref()
        .and_then(|ending| left_open(ending, last_turn_excerpt(&work.card.open, LINE_CHARS)))
    {
        add("Left open", &words);
    }
    text
}
