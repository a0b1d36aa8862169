//! The `topics` benchmark: the quality of topic segmentation.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{
    data::{self, entries, text},
    server::{Caller, Server},
};

/// Pk of the extractive engine's topics on joined dialogues and on meetings, beside two naive splits
///
/// Pk is how often two turns, half a labelled topic apart, are wrongly joined or parted. Lower is better. It
/// is taken over the leaves of the extractive engine's tree, and averaged over the sessions. The mean numbers
/// of topics found and labelled are printed too.
///
/// There are 200 joined dialogues, the same on every run. Each is five unrelated stretches of four to eight
/// turns, from tau-bench, TIAGE and LoCoMo. The meetings are QMSum's, with its labelled topics.
///
/// The baselines are no boundary at all, and an even split into the labelled number of topics. On meetings,
/// Pk rewards setting few boundaries.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
    /// TIAGE's chats as one JSON object (HuiyuanXie/tiage)
    tiage: PathBuf,
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
    /// QMSum's meetings as JSON Lines, such as `val.jsonl` (Yale-LILY/QMSum)
    qmsum: PathBuf,
}

const JOINED_DIALOGUES: usize = 200;

/// A conversation with its labelled topics.
struct Case {
    turns: Vec<Value>,
    /// The turns, after the first, at which a topic starts.
    starts: BTreeSet<usize>,
}

impl Case {
    /// The share of windows, half a gold topic long, whose ends the two cuts join or part differently.
    fn pk(&self, starts: &BTreeSet<usize>) -> f64 {
        let count = self.turns.len();
        let window = (count as f64 / (self.starts.len() + 1) as f64 / 2.0).round().max(1.0) as usize;
        let parts = |starts: &BTreeSet<usize>, at: usize| starts.range(at + 1..=at + window).next().is_some();
        let errors = (0..count - window).filter(|at| parts(&self.starts, *at) != parts(starts, *at)).count();
        errors as f64 / (count - window) as f64
    }
}

/// Five stretches of four to eight turns each, from different conversations.
fn joined_dialogues(tau_bench: &Path, tiage: &Path, locomo: &Path) -> Result<Vec<Case>> {
    let words = |turns: &[Value]| -> Vec<String> {
        let said = turns.iter().filter(|turn| turn["role"] != "tool" && turn["tool_calls"].is_null());
        said.map(|turn| text(&turn["content"]).to_owned()).collect()
    };
    let sessions = data::locomo(locomo)?.into_iter().flat_map(|conversation| conversation.sessions);
    let mut sources = [
        data::tau_bench(tau_bench)?.iter().map(|run| words(run)).collect(),
        data::tiage(tiage)?,
        // A session opens with greetings, which would give its start away.
        sessions.map(|turns| words(&turns[4..])).collect(),
    ];
    sources.iter_mut().for_each(|source: &mut Vec<_>| source.retain(|stretch| stretch.len() >= 4));
    let mut random = fastrand::Rng::with_seed(1);
    let case = |_| {
        let mut turns = Vec::new();
        let mut starts = BTreeSet::new();
        let mut kind = random.usize(..3);
        for _ in 0..5 {
            kind = (kind + random.usize(1..3)) % 3;
            let stretch = &sources[kind][random.usize(..sources[kind].len())];
            let length = (2 * random.usize(2..=4)).min(stretch.len() / 2 * 2);
            starts.extend((!turns.is_empty()).then_some(turns.len()));
            let roles = ["user", "assistant"].iter().cycle();
            turns.extend(
                roles.zip(&stretch[..length]).map(|(role, said)| json!({"role": role, "content": said})),
            );
        }
        Case { turns, starts }
    };
    Ok((0..JOINED_DIALOGUES).map(case).collect())
}

async fn leaf_starts(server: &Server, owner: &str, session: &str) -> Result<BTreeSet<usize>> {
    let mut starts = BTreeSet::new();
    let mut nodes = vec![json!(format!("conversation_session:{session}"))];
    while let Some(node) = nodes.pop() {
        let node =
            server.post("/drill_tree", Caller { user: owner, session }, &json!({"node_id": node})).await?;
        for child in entries(&node["children"]) {
            starts.extend(child["source_ref"]["span_start"].as_u64().map(|start| start as usize));
            nodes.push(child["node_id"].clone());
        }
    }
    starts.remove(&0);
    Ok(starts)
}

async fn report(server: &Server, name: &str, cases: &[Case]) -> Result<()> {
    let mut sums = [0.0; 5];
    for (at, case) in cases.iter().enumerate() {
        server.store(name, &at.to_string(), &case.turns).await?;
        server.post(&format!("/sessions/{at}/summary"), Caller::user(name), &json!({})).await?;
        let found = leaf_starts(server, name, &at.to_string()).await?;
        let gold = case.starts.len() + 1;
        let even = (1..gold).map(|part| part * case.turns.len() / gold).collect();
        let figures = [
            case.pk(&BTreeSet::new()),
            case.pk(&even),
            case.pk(&found),
            (found.len() + 1) as f64,
            gold as f64,
        ];
        sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
    }
    let [none, even, recap, found, gold] = sums.map(|sum| sum / cases.len() as f64);
    println!(
        "{name}, {} sessions: Pk with no boundary {none:.3}, even parts {even:.3}, recap {recap:.3}; \
         {found:.1} topics for {gold:.1} in the labels",
        cases.len()
    );
    Ok(())
}

pub async fn run(Args { tau_bench, tiage, locomo, qmsum }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    report(&server, "joined dialogues", &joined_dialogues(&tau_bench, &tiage, &locomo)?).await?;
    let meeting = |meeting: data::Meeting| {
        let spans = meeting.topics.iter().flat_map(|topic| &topic.spans);
        let starts = spans.map(|span| *span.start()).filter(|start| *start > 0).collect();
        Case { turns: meeting.turns, starts }
    };
    report(&server, "QMSum", &data::qmsum(&qmsum)?.into_iter().map(meeting).collect::<Vec<_>>()).await
}
