//! The overview's page, and the filters that it shares with the list.

use dom_query::Document;
use serde_json::json;

use crate::support::{
    Folder, SONNET, TestApp, chat,
    html::{link, page, texts},
    priced_exchange, step,
};

/// A ferry line's 24 customers, half of them Bob's, on six days. Bookings fail more often towards the end.
async fn ferry_line() -> TestApp {
    let app = TestApp::start().await;
    let names = ["Ivan Berg", "Mia Holm", "Omar Diaz"];
    for at in 0..24 {
        let (name, day) = (names[at % 3], 1 + at / 4);
        let (asked, tool) = [
            ("I want to change my crossing", "change_crossing"),
            ("I want to cancel a booking", "cancel_booking"),
        ][at / 2 % 2];
        let mut turns = chat(&[&format!("{asked}. My name is {name} from Seattle.")]);
        turns.extend(step(tool, json!({"name": name}), "done"));
        if at == 2 || at >= 18 {
            turns.extend(step(
                "book_cabin",
                json!({"ferry": format!("F{at}")}),
                &format!("Error: ferry F{at} is full on 2026-05-{day:02}"),
            ));
        }
        turns.extend(if at % 8 == 0 {
            step("transfer_to_human_agents", json!({}), "Transfer successful")
        } else {
            vec![json!({"role": "assistant", "content": "That is all."})]
        });
        turns[0]["timestamp"] = format!("2026-03-{day:02}T09:30:00Z").into();
        let (owner, metadata) = (
            app.as_owner("acme", ["ann", "bob"][at % 2]),
            json!({"project": if at < 8 { "north" } else { "south" }}),
        );
        owner.put(&format!("/sessions/s{at}"), json!({"turns": turns, "metadata": metadata})).await.ok();
        owner.summarize(&format!("s{at}")).await;
    }
    app
}

fn total(list: &Document) -> usize {
    texts(list, ".total").first().map_or(0, |total| total.rsplit(' ').next().unwrap().parse().unwrap())
}

#[tokio::test]
async fn the_overview_groups_themes_and_errors_and_counts_a_failure_only_for_its_own_tool() {
    let app = ferry_line().await;
    let overview = page(&app, "/ui/overview?all_users=true").await;
    assert_eq!(
        texts(&overview, "#theme .group > a"),
        ["want to cancel a booking 12", "want to change my crossing 12"]
    );
    assert_eq!(
        texts(&overview, "#error .group"),
        [
            "book_cabin ferry … is full on … 7 sessions, 7 failed calls growing 6 in the 3 days to 2026-03-06, 1 in as many before"
        ]
    );
    assert_eq!(texts(&overview, "#action [href*=failed_tool]"), ["7 in which it failed"]);
    assert_eq!(texts(&overview, ".figures div")[2..], ["answered21 88%", "handed over3 13%"]);
    let opening = link(&page(&app, &link(&overview, "#error a")).await, ".card h2 a");
    assert_eq!(texts(&page(&app, &opening).await, "details[open].step summary"), ["book_cabin F23 failed"]);
}

#[tokio::test]
async fn every_figure_leads_to_exactly_the_sessions_that_it_counts() {
    let app = ferry_line().await;
    app.import(&Folder::with(
        "priced.jsonl",
        priced_exchange("priced", 3, SONNET, ["Draw the timetable.", "It is drawn."]),
    ))
    .await
    .ok();
    for filters in [
        "all_users=true",
        "all_users=true&user=bob&since=2026-03-02&until=2026-03-05",
        "project=south&has_errors=true",
    ] {
        let overview = page(&app, &format!("/ui/overview?{filters}")).await;
        let figures =
            overview.select(":is(.figures, .group .aside, .chart) a:not(.amount), .group > a:has(b)");
        assert!(figures.length() > 15);
        for figure in figures.iter() {
            let count = figure.text().split_whitespace().find_map(|word| word.parse().ok());
            assert_eq!(
                Some(total(&page(&app, &figure.attr("href").unwrap()).await)),
                count,
                "{}",
                figure.html()
            );
        }
    }
    let amounts = page(&app, "/ui/overview?all_users=true").await;
    assert_eq!(texts(&amounts, ".figures .amount"), ["$0.06"]);
    for amount in amounts.select("a.amount").iter() {
        let list = page(&app, &amount.attr("href").unwrap()).await;
        assert!(
            total(&list) == 1 && texts(&list, ".card .aside")[0].ends_with("$0.06 · priced"),
            "{}",
            amount.html()
        );
    }
}

#[tokio::test]
async fn filters_combine_with_a_theme_and_survive_a_visit_to_a_session() {
    let app = ferry_line().await;
    let theme = link(&page(&app, "/ui/overview?all_users=true").await, "#theme a");
    for (filter, expected) in
        [("", 12), ("&project=north", 4), ("&until=2026-03-01", 2), ("&user=bob", 6), ("&q=Ivan", 4)]
    {
        assert_eq!(total(&page(&app, &format!("{theme}{filter}")).await), expected, "{filter}");
    }
    let list = page(&app, &format!("{theme}&since=2026-03-04&q=Seattle")).await;
    let session = page(&app, &link(&list, ".card h2 a")).await;
    let overview = page(&app, &link(&session, "[href^='/ui/overview']")).await;
    assert_eq!(texts(&overview, "#user .group > a"), ["ann 3", "bob 3"]);
    assert_eq!(texts(&overview, ".chips bdi"), ["Theme: want to cancel a booking", "From: 2026-03-04"]);
    let back = page(&app, &link(&overview, "header nav a")).await;
    assert_eq!(texts(&back, ".card"), texts(&list, ".card"));
}
