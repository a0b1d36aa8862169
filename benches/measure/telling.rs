//! How close titles and TL;DRs come to what a model wrote of the same lines of a log.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, ensure};
use recap::text::{head, terms::is_stop_word};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    data::{entries, text},
    server::{Server, recap_command},
};

const TITLE_CHARS: usize = 100;
const TLDR_CHARS: usize = 600;

fn f1(written: &str, reference: &str) -> f64 {
    let words = |text: &str| -> HashSet<String> {
        let lower = text.to_lowercase();
        let words = lower
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !is_stop_word(word));
        words.map(|word| head(word, 6).to_owned()).collect()
    };
    let (written, reference) = (words(written), words(reference));
    200.0 * written.intersection(&reference).count() as f64 / (written.len() + reference.len()).max(1) as f64
}

pub fn is_agents_own(record: &Value) -> bool {
    ["ai-title", "custom-title", "summary"].contains(&text(&record["type"]))
        || record["subtype"] == "away_summary"
        || record["payload"]["type"] == "thread_name_updated"
}

/// recap's title and TL;DR of `records`, each beside the baseline's.
async fn told(server: &Server, user: &str, records: &[Value]) -> Result<[[String; 2]; 2]> {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    let kept = records.iter().filter(|record| !record.is_null() && !is_agents_own(record));
    std::fs::write(&file, kept.map(|record| format!("{record}\n")).collect::<String>())?;
    let imported = recap_command()
        .args(["import", "--url", &server.url, "--user", user])
        .arg(file.path())
        .output()
        .await?;
    ensure!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
    let get = async |path: &str| {
        anyhow::Ok(serde_json::from_str::<Value>(
            &server.send(Method::GET, path, (user, "s"), String::new()).await?,
        )?)
    };
    let session = format!("/sessions/{}", text(&get("/sessions").await?["sessions"][0]["session_id"]));
    let row = server.post(&format!("{session}/summary"), (user, "s"), &json!({})).await?;

    let last_turns = row["turn_count"].as_u64().unwrap_or(0).saturating_sub(1000);
    let turns = get(&format!("{session}/turns?limit=1000&span_start={last_turns}")).await?;
    let answer = entries(&turns["turns"])
        .filter(|turn| turn["role"] == "assistant" && turn["tools"] == json!([]))
        .last();
    let (request, answer) =
        (text(&row["facts"]["requests"][0]["text"]), answer.map_or("", |turn| text(&turn["text"])));
    Ok([
        [head(text(&get(&session).await?["title"]), TITLE_CHARS).into(), head(request, 80).into()],
        [
            head(text(&row["tldr"]), TLDR_CHARS).into(),
            format!("{} {}", head(request, 200), head(answer, 300)),
        ],
    ])
}

pub async fn run(folder: &Path) -> Result<()> {
    let labels: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(folder.join("labels.json"))?)?;
    let server = Server::start(&["--embed-model=off", "--summarize-after=never"]).await?;
    let mut scores = [Vec::new(), Vec::new()];
    for (session, label) in &labels {
        let log = String::from_utf8(zstd::decode_all(std::fs::File::open(
            folder.join(format!("logs/{session}.jsonl.zst")),
        )?)?)?;
        if label["digests"] == json!([]) && !log.contains("\"ai-title\"") && !log.contains("\"away_summary\"")
        {
            continue;
        }
        let records: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap_or_default()).collect();
        let line = |number: &Value| (number.as_u64().unwrap_or(0) as usize).min(records.len());
        let digests = entries(&label["digests"])
            .map(|digest| (1, line(&digest["from_line"])..line(&digest["to_line"]), text(&digest["text"])));
        let title = records
            .iter()
            .rfind(|record| record["type"] == "ai-title")
            .map(|title| (0, 0..records.len(), text(&title["aiTitle"])));
        let recap = records.iter().rposition(|record| record["subtype"] == "away_summary");
        let recap = recap.map(|at| {
            (1, 0..at, text(&records[at]["content"]).trim_end_matches("(disable recaps in /config)"))
        });
        for (at, (kind, lines, reference)) in digests.chain(title).chain(recap).enumerate() {
            // A few digests are of lines that hold no message.
            if !records[lines.start.min(lines.end)..lines.end]
                .iter()
                .any(|record| record["type"] == "assistant" || record["type"] == "response_item")
            {
                continue;
            }
            let told = &told(&server, &format!("{session}-{at}"), &records[lines]).await?[kind];
            scores[kind].push([0, 1].map(|who| f1(&told[who], reference)));
            eprintln!(
                "{:.0?}\n  recap: {}\n  model: {reference}",
                scores[kind][scores[kind].len() - 1],
                told[0]
            );
        }
    }
    for (what, scores) in ["titles", "TL;DRs"].iter().zip(scores) {
        let [recap, baseline] =
            [0, 1].map(|who| scores.iter().map(|pair| pair[who]).sum::<f64>() / scores.len() as f64);
        println!(
            "{} {what}: recap {recap:.1}, baseline {baseline:.1}, {:.2} ×",
            scores.len(),
            recap / baseline
        );
    }
    Ok(())
}
