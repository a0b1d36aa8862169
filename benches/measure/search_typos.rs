//! The `search-typos` benchmark: search quality with a typo, and the `weak` flag.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::support::{
    data,
    search_quality::{Corpus, Ranking, Scores},
    server::Server,
};

/// LoCoMo's questions with a typo, and how often a search is marked `weak`
///
/// Stores the conversations as search-locomo does, and asks each question three times: as it is, with a typo,
/// and of the next conversation's owner, who has no answer. The typo drops or swaps an inner letter of the
/// question's rarest word of six letters or more, and is the same on every run.
///
/// Hit@1 is how often the first session has evidence. "Hit@1 and weak" is the share of all questions whose
/// first session is right although the answer says `weak`. For the other owner, it prints how often the
/// answer says `weak`. The threshold of `weak` was chosen on these questions.
///
/// The baseline is FTS5, as in search-locomo. It counts as weak only if it finds nothing.
#[derive(clap::Args)]
pub struct Args {
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
}

/// `query` with an inner letter dropped or swapped in its rarest word of six letters or more.
fn with_typo(query: &str, all: &str, random: &mut fastrand::Rng) -> String {
    let words = query.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() >= 6);
    let Some(word) = words.min_by_key(|word| all.matches(&word.to_lowercase()).count()) else {
        return query.into();
    };
    let mut letters = word.chars().collect::<Vec<_>>();
    let at = random.usize(1..word.len() - 2);
    if random.bool() {
        letters.swap(at, at + 1);
    } else {
        letters.remove(at);
    }
    query.replacen(word, &String::from_iter(letters), 1)
}

pub async fn run(Args { locomo }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let conversations = data::locomo(&locomo)?;
    let mut corpora = Vec::new();
    for (at, conversation) in conversations.iter().enumerate() {
        let sessions: Vec<_> = conversation.sessions.iter().map(Vec::as_slice).collect();
        corpora.push(Corpus::load(&server, at.to_string(), &sessions).await?);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut elsewhere = Scores::of("asked of the next conversation's owner");
    let [mut clean, mut mistyped] = ["questions", "with a typo"].map(Scores::of);
    for (at, conversation) in conversations.iter().enumerate() {
        let all = json!(conversation.sessions).to_string().to_lowercase();
        for data::Question { text, evidence } in &conversation.questions {
            let measure = |Ranking { sessions, is_weak, .. }| {
                let is_right = sessions
                    .first()
                    .is_some_and(|first| evidence.iter().any(|place| place.session == *first));
                [is_right, is_right && is_weak].map(f64::from)
            };
            clean.add(&corpora[at], text, measure).await?;
            mistyped.add(&corpora[at], &with_typo(text, &all, &mut random), measure).await?;
            let other = &corpora[(at + 1) % corpora.len()];
            let measure = |found: Ranking| [f64::from(found.is_weak)];
            elsewhere.add(other, text, measure).await?;
        }
    }
    [clean, mistyped].iter().for_each(|scores| scores.print(["hit@1", "hit@1 and weak"]));
    elsewhere.print(["weak"]);
    Ok(())
}
