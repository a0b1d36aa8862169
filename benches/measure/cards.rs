//! The `cards` benchmark: the quality of titles, TL;DRs and cards.

use std::path::PathBuf;

use anyhow::Result;
use recap::text::head;
use serde_json::json;

use crate::support::{
    data::{entries, text},
    logs::records,
    references::{import, log_of, pattern},
    server::{Caller, Server},
};

/// Titles, TL;DRs and cards of coding logs, beside the first request and the last answer
///
/// Imports each reference's log without its agent's own titles and recaps, and summarizes it. A title is
/// right if its first 80 characters match each pattern for the session's subject. A key point is kept if the
/// TL;DR's first 600 characters match its pattern. Patterns are regular expressions that ignore case.
///
/// The baseline for a title is the first request. For a TL;DR it is that request's first 200 characters,
/// followed by the last answer.
///
/// A session has a card if that says what was asked, and either an outcome or what is open. Each line of a
/// card is looked for in the turn that it names, comparing only letters and digits.
///
/// The references are model-labelled, and recap's selector was written with them in view.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines: a `session_id`, with patterns for its `subject` and its `key` points
    references: PathBuf,
    /// Folders with `logs/`
    #[arg(required = true)]
    sets: Vec<PathBuf>,
}

const TITLE_CHARS: usize = 80;
const TLDR_CHARS: usize = 600;

/// Whether `line` is a passage of `turn`. Markup and white space may differ, and a link may lose its address,
/// so only letters and digits are compared.
fn is_passage(line: &str, turn: &str) -> bool {
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let unlinked = regex::Regex::new(r"\]\([^)]*\)").map(|link| link.replace_all(turn, "").into_owned());
    [turn, &unlinked.unwrap_or_default()].iter().any(|turn| letters(turn).contains(&letters(line)))
}

pub async fn run(Args { references, sets }: Args) -> Result<()> {
    let server = Server::start(&["--embed-model=off", "--summarize-after=never"]).await?;
    let references = records(&references)?;
    // `titles` and `key_points` have recap's count, then the baseline's.
    let mut titles = [0; 2];
    let mut key_points = [0; 2];
    let mut keys = 0;
    let mut cards = 0;
    let mut lines = 0;
    let mut found = 0;
    for (user, reference) in references.iter().enumerate().map(|(at, it)| (at.to_string(), it)) {
        let session = format!("/sessions/{}", import(&server, &user, &log_of(reference, &sets)?).await?);
        let row = server.post(&format!("{session}/summary"), Caller::user(&user), &json!({})).await?;
        let title = server.get(&session, &user).await?["title"].take();
        let tldr = text(&row["tldr"]);
        let last_turns = row["turn_count"].as_u64().unwrap_or(0).saturating_sub(1000);
        let turns = server.get(&format!("{session}/turns?limit=1000&span_start={last_turns}"), &user).await?;
        let answer = entries(&turns["turns"])
            .filter(|turn| turn["role"] == "assistant" && turn["tools"] == json!([]))
            .last();
        let request = text(&row["facts"]["requests"][0]["text"]);
        let answer = answer.map_or("", |turn| text(&turn["text"]));

        let subjects = entries(&reference["subject"]).map(pattern).collect::<Result<Vec<_>>>()?;
        for (who, title) in [text(&title), request].into_iter().enumerate() {
            titles[who] += usize::from(subjects.iter().all(|it| it.is_match(head(title, TITLE_CHARS))));
        }
        for key in entries(&reference["key"]).map(pattern) {
            let key = key?;
            let baseline = format!("{} {answer}", head(request, 200));
            keys += 1;
            for (who, tldr) in [tldr, &baseline].into_iter().enumerate() {
                key_points[who] += usize::from(key.is_match(head(tldr, TLDR_CHARS)));
            }
        }

        let card = &row["card"];
        cards += usize::from(
            card["asked"][0].is_object() && (card["outcome"][0].is_object() || card["open"][0].is_object()),
        );
        for line in ["asked", "outcome", "open"].iter().flat_map(|list| entries(&card[list])) {
            let turn = server
                .get(&format!("{session}/turns?limit=1&span_start={}", line["message_index"]), &user)
                .await?;
            let is_found = is_passage(text(&line["text"]), text(&turn["turns"][0]["text"]));
            lines += 1;
            found += usize::from(is_found);
            if !is_found {
                eprintln!("not in its turn: {line}");
            }
        }
        eprintln!("{session}\n  {}\n  {tldr}", text(&title));
    }
    let sessions = references.len();
    let [ours, baseline] = key_points.map(|kept| 100.0 * kept as f64 / f64::from(keys));
    println!("{sessions} titles: recap names the work in {}, the first request in {}", titles[0], titles[1]);
    println!("{keys} key points: recap {ours:.1}%, the first request with the last answer {baseline:.1}%");
    println!(
        "{cards} of {sessions} have a card; {found} of its {lines} lines are found in the turns that they name"
    );
    Ok(())
}
