//! A streamed answer is stored whole, however the upstream frames its events.

use axum::{
    body::{Body, Bytes},
    response::IntoResponse,
};
use reqwest::Method;
use serde_json::Value;

use crate::support::{Answer, PROTOCOLS, Reaction, Upstream, list, proxy_request, wire};

const ANSWER: &str = "Die Größe stimmt, bis zum Ende.";

/// Each event's JSON over several `data` lines.
fn multi_line(stream: &str) -> String {
    let spread = |line: &str| match line.strip_prefix("data: ").map(serde_json::from_str::<Value>) {
        Some(Ok(event)) => format!("{event:#}").lines().flat_map(|line| ["data:", line, "\n"]).collect(),
        _ => format!("{line}\n"),
    };
    stream.lines().map(spread).collect()
}

/// The stream with a byte order mark, right before the answer's first words where the protocol allows.
fn with_byte_order_mark(stream: &str) -> String {
    let is_needed = |event: &&str| !event.contains("\"delta\":{\"role\"") || event.contains("Die");
    let events: String = stream.split_inclusive("\n\n").filter(is_needed).collect();
    format!("\u{feff}{}", &events[events.find("data:").unwrap()..])
}

#[tokio::test]
async fn every_framing_that_the_standard_allows_is_read() {
    let framings: [fn(&str) -> String; 7] = [
        multi_line,
        with_byte_order_mark,
        |stream| multi_line(stream).replace('\n', "\r"),
        |stream| multi_line(stream).replace('\n', "\r\n"),
        |stream| multi_line(stream).replace("data:", ": ping\nid: 1\nx-trace: 2\nping\ndata:"),
        |stream| multi_line(stream).trim_end().to_owned(),
        // Not by the standard, but clients that read line by line take it.
        |stream| stream.replace("\n\n", "\n"),
    ];
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    for (nth, framing) in framings.into_iter().enumerate() {
        upstream.respond_with(move |seen| {
            let (_, events) = wire::answer(seen, &Answer::text(ANSWER));
            let stream = framing(&events.concat());
            let chunks: Vec<_> = stream
                .as_bytes()
                .chunks(7)
                .map(|chunk| std::io::Result::Ok(Bytes::copy_from_slice(chunk)))
                .collect();
            let body = Body::from_stream(futures_util::stream::iter(chunks));
            Reaction::Respond(([("content-type", "text/event-stream")], body).into_response())
        });
        for (at, protocol) in PROTOCOLS.into_iter().enumerate() {
            let (session, (path, body)) =
                (format!("s{nth}-{at}"), proxy_request(protocol, &[protocol.user("Hi")], true));
            assert_eq!(app.in_session(&session).send(Method::POST, path, body.to_string()).await.status, 200);
            let turns = app.turns_of(&session).await;
            assert_eq!(list(&turns).last().unwrap()["text"], ANSWER, "framing {nth}, {path}");
        }
    }
}
