//! The `noisy-neighbours` benchmark: how much others' heavy work slows one owner's small requests.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{
    server::{Caller, Server, percentile},
    synthetic,
};

/// One owner's small /compact while others send heavy work, beside its time on an idle server
///
/// One owner sends /compact 201 made-up messages with a budget of 4,000 tokens, each time in a new session,
/// so that every call compacts and stores. It pauses 20 ms between calls. It does so for 15 seconds on an
/// idle server, which is the baseline, and then beside each load. It prints p50, p95 and the longest time.
/// Background summaries are off.
///
/// A load is six clients that each repeat one heavy request without a pause. The four loads are: pages of 500
/// nested `div`s around 15,000 paragraphs, which are refused; the same around 4,500 paragraphs, which are
/// read; forced summaries of one owner's sessions of 50,000 turns; and the same for six owners.
#[derive(clap::Args)]
pub struct Args;

const CLIENTS: usize = 6;
const PHASE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(20);

/// A request that one client repeats.
struct HeavyRequest {
    user: String,
    path: String,
    body: String,
}

fn pages(paragraphs: usize) -> Vec<HeavyRequest> {
    let mut random = fastrand::Rng::with_seed(0);
    let page = |_| {
        let text: String =
            (0..paragraphs).map(|_| format!("<p>{}</p>", synthetic::sentence(&mut random, 0))).collect();
        let html = format!("{}{text}{}", "<div>".repeat(500), "</div>".repeat(500));
        let body = json!({"pages": [{"url": "a", "html": html}]}).to_string();
        HeavyRequest { user: "heavy".into(), path: "/pages/summarize".into(), body }
    };
    (0..CLIENTS).map(page).collect()
}

async fn summaries(server: &Server, owners: usize) -> Result<Vec<HeavyRequest>> {
    let mut load = Vec::new();
    for client in 0..CLIENTS {
        let user = format!("{}-of-{owners}", client % owners);
        let session = client.to_string();
        server.store(&user, &session, &synthetic::turns(client, 50_000)).await?;
        let path = format!("/sessions/{session}/summary");
        let body = json!({"force": true}).to_string();
        load.push(HeavyRequest { user, path, body });
    }
    Ok(load)
}

struct CallTimes {
    small: Vec<Duration>,
    heavy: Vec<Duration>,
}

/// Times the small calls, each in a new session, while the clients of `load` repeat their heavy ones.
async fn phase(server: &Server, name: &str, load: &[HeavyRequest]) -> Result<CallTimes> {
    let is_over = Cell::new(false);
    let repeat = async |HeavyRequest { user, path, body }: &HeavyRequest| {
        let mut times = Vec::new();
        while !is_over.get() {
            let started = Instant::now();
            server.send(Method::POST, path, Caller::user(user), body.clone()).await?;
            times.push(started.elapsed());
        }
        anyhow::Ok(times)
    };
    let small = async {
        let mut times = Vec::new();
        let end = Instant::now() + PHASE;
        while Instant::now() < end {
            tokio::time::sleep(PAUSE).await;
            let body = json!({"messages": synthetic::turns(times.len(), 201), "token_budget": 4000});
            let session = format!("{name} {}", times.len());
            let started = Instant::now();
            let answer = server.post("/compact", Caller { user: "small", session: &session }, &body).await?;
            times.push(started.elapsed());
            ensure!(answer["compacted"] == true, "nothing was compacted");
        }
        is_over.set(true);
        Ok(times)
    };
    let (small, heavy) = tokio::try_join!(small, try_join_all(load.iter().map(repeat)))?;
    Ok(CallTimes { small, heavy: heavy.concat() })
}

pub async fn run(_: Args) -> Result<()> {
    let server = Server::start(&["--summarize-after=never"]).await?;
    let spread = |times: &mut [Duration]| [0.5, 0.95, 1.0].map(|share| percentile(times, share));
    let mut idle = phase(&server, "idle", &[]).await?.small;
    let idle = spread(&mut idle);
    println!("idle: p50, p95 and longest {idle:.1?}");
    let measure = async |name: &str, load: Vec<HeavyRequest>| {
        let CallTimes { mut small, mut heavy } = phase(&server, name, &load).await?;
        let small = spread(&mut small);
        let ratios = [0, 1, 2].map(|at| small[at].div_duration_f64(idle[at]));
        println!(
            "{name}: {small:.1?}, {ratios:.1?} × idle; a heavy call takes {:.2?}",
            percentile(&mut heavy, 0.5)
        );
        anyhow::Ok(())
    };
    measure("pages of 15,000 paragraphs", pages(15_000)).await?;
    measure("pages of 4,500 paragraphs", pages(4500)).await?;
    measure("one owner's summaries", summaries(&server, 1).await?).await?;
    measure("six owners' summaries", summaries(&server, CLIENTS).await?).await
}
