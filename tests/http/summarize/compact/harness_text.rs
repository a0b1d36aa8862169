//! What a harness says once stays in a compacted list, and the list stays valid for its provider.

use serde_json::{Value, json};

use crate::support::{
    Client, TestApp, Upstream, chat, list, number, read_step, read_steps, strings, text, user_blocks,
};

const BUDGET: usize = 2500;
const QUOTE: &str = "[Latest user message, verbatim]\n";

fn rule_files(lead: &str, files: &[(&str, &str)]) -> String {
    let files: String = files
        .iter()
        .map(|(path, rules)| format!("\nContents of {path} (instructions):\n\n{rules}\n"))
        .collect();
    format!("<system-reminder>\n{lead}\n{files}</system-reminder>")
}

/// The last list after `history` and many reads: once for a client that sends its whole history, and
/// once for one that sends the compacted list back. The upstream has accepted each list on the way.
async fn after_compactions(history: &[Value]) -> [Vec<Value>; 2] {
    let (_upstream, app) = Upstream::with_proxy(&[]).await;
    let mut lists = [history.to_vec(), history.to_vec()];
    let mut last = lists.clone();
    for round in 0..8 {
        for (which, sent) in lists.iter_mut().enumerate() {
            sent.extend(read_steps(3 * round..3 * round + 3));
            let request = json!({"messages": sent, "token_budget": BUDGET, "record": true});
            let answer = app.in_session(&which.to_string()).post("/compact", request).await.ok();
            let cost: usize = strings(&answer["messages"])
                .iter()
                .filter(|text| text.contains(' '))
                .map(|text| recap::text::Tokens::of(text).0)
                .sum();
            assert!(
                cost <= number(&answer["tokens_after"]) && number(&answer["tokens_after"]) <= BUDGET,
                "{answer}"
            );
            app.in_session("check").post("/v1/messages", json!({"messages": answer["messages"]})).await.ok();
            last[which] = list(&answer["messages"]).to_vec();
        }
        lists[1].clone_from(&last[1]);
    }
    for session in ["0", "1"] {
        assert_eq!(
            number(&app.get(&format!("/sessions/{session}")).await.ok()["turn_count"]),
            history.len() + 48
        );
    }
    last
}

/// How often each of `texts` is in what the list carries: all but the summary's own words.
fn carried_counts<const N: usize>(list: &[Value], texts: [&str; N]) -> [usize; N] {
    let all = strings(&json!(list)).join("\n");
    let carried = all.split_once("[Earlier turns are kept whole").unwrap().1;
    texts.map(|text| carried.matches(text).count())
}

fn quoted(list: &[Value]) -> &str {
    text(&list[0]["content"]).split_once(QUOTE).unwrap().1
}

#[tokio::test]
async fn claude_codes_rule_files_environment_and_skill_stay_and_a_later_version_replaces_an_earlier_one() {
    let lead = "Instructions are shown below. Be sure to adhere to them, since they override any default behaviour of yours.";
    let rules = rule_files(
        lead,
        &[("/home/ann/CLAUDE.md", "Ann likes brevity."), ("/w/CLAUDE.md", "The code uses tabs.")],
    );
    let environment = json!({"role": "system", "content": "# Environment\nWorking directory: /w\n- tides: Reads tide tables"});
    let skill = "Base directory for this skill: /w/skills/tides\n\nTides are given in metres.";
    let history = [
        vec![
            user_blocks(&[
                &rules,
                "<system-reminder>The branch is main.</system-reminder>",
                "Check the tides.",
            ]),
            environment.clone(),
        ],
        read_step("skill", &[skill]),
        read_step("nested", &[&rule_files("", &[("/w/sub/CLAUDE.md", "Buoys are red.")])]),
        vec![json!({"role": "assistant", "content": "Checked."})],
        vec![user_blocks(&[
            &rule_files("These differ.", &[("/w/CLAUDE.md", "The code uses spaces.")]),
            "Now the ferries.",
        ])],
        read_step("search", &["Tool loaded.", "<system-reminder>Mind the list.</system-reminder>"]),
    ];
    for list in after_compactions(&history.concat()).await {
        let kept = [
            lead,
            "Ann likes brevity.",
            "The code uses spaces.",
            "Buoys are red.",
            "The branch is main.",
            skill,
        ];
        assert_eq!(
            (carried_counts(&list, kept), carried_counts(&list, ["uses tabs", "Tool loaded."])),
            ([1; 6], [0; 2]),
            "{list:?}"
        );
        assert_eq!((&list[1], quoted(&list)), (&environment, "Now the ferries."));
        assert!(!text(&list[0]["content"]).contains("Tool loaded."));
    }
}

#[tokio::test]
async fn codexs_rule_file_stays_and_its_environment_has_each_fields_latest_value() {
    let agents =
        |rules: &str| format!("# AGENTS.md instructions for /w\n\n<INSTRUCTIONS>\n{rules}\n</INSTRUCTIONS>");
    let history = [
        user_blocks(&[
            &agents("The code uses tabs."),
            "<environment_context>\n<cwd>/w</cwd>\n<shell>zsh</shell>\n</environment_context>",
        ]),
        user_blocks(&["Check the tides."]),
        json!({"role": "assistant", "content": "Checked."}),
        user_blocks(&[
            &agents("The code uses spaces."),
            "<environment_context><cwd>/w/sub</cwd></environment_context>",
        ]),
        user_blocks(&["Now the ferries."]),
        user_blocks(&["<skill>\n<name>ferries</name>\nFerries have names.\n</skill>"]),
    ];
    for list in after_compactions(&history).await {
        let kept =
            ["The code uses spaces.", "<cwd>/w/sub</cwd>", "<shell>zsh</shell>", "Ferries have names."];
        assert_eq!(
            (carried_counts(&list, kept), carried_counts(&list, ["uses tabs", "<cwd>/w</cwd>"])),
            ([1; 4], [0; 2]),
            "{list:?}"
        );
        assert_eq!(quoted(&list), "Now the ferries.");
    }
}

#[tokio::test]
async fn directives_and_tool_changes_stay_and_retrieved_passages_give_way() {
    let system = |content: Value| json!({"role": "system", "content": content});
    let removal =
        system(json!([{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "wipe"}}]));
    let directive = system(json!("Réponds en français."));
    let mut history = chat(&["Hello", "Hello."]);
    for (n, said) in [removal.clone(), directive.clone()]
        .into_iter()
        .chain((0..20).map(|n| system(json!(format!("Passage {n}. {}", "ipsum ".repeat(150))))))
        .enumerate()
    {
        history.extend([
            user_blocks(&[&format!("Question {n}?")]),
            said,
            json!({"role": "assistant", "content": "Oui."}),
        ]);
    }
    history.push(user_blocks(&["Read on."]));
    history.extend(read_step("aside", &["And skip the index."]));
    for list in after_compactions(&history).await {
        assert_eq!(list[1..3], [removal.clone(), directive.clone()]);
        assert_eq!(
            (carried_counts(&list, ["Passage 0.", "Passage 19.", "And skip the index."]), quoted(&list)),
            ([0, 1, 1], "Read on.")
        );
    }
}

async fn compacted(app: &Client, request: Value) -> Vec<Value> {
    let answer = app.post("/compact", request).await.ok();
    assert_eq!(answer["compacted"], true);
    list(&answer["messages"]).to_vec()
}

#[tokio::test]
async fn alternating_roles_still_alternate_after_compaction() {
    let app = TestApp::start().await;
    for length in (5..29).step_by(2) {
        let texts: Vec<_> =
            (0..length).map(|at| format!("Turn {at}. {}", "lorem ".repeat(90 + at * 37 % 200))).collect();
        let messages = chat(&texts.iter().map(String::as_str).collect::<Vec<_>>());
        let list = compacted(
            &app.in_session(&length.to_string()),
            json!({"messages": messages, "token_budget": 600 + 10 * length}),
        )
        .await;
        // As Mistral's and Gemma's templates check it.
        assert!(
            list.iter().enumerate().all(|(at, message)| (message["role"] == "user") == (at % 2 == 0)),
            "{list:?}"
        );
        assert!(strings(&json!(list)).concat().contains(&texts[length - 1]));
    }
}

#[tokio::test]
async fn the_summary_takes_over_an_evicted_cache_mark_and_drop_thinking_removes_thinking() {
    let (app, mark) = (TestApp::start().await, json!({"type": "ephemeral", "ttl": "1h"}));
    let mut messages = [vec![user_blocks(&["Audit."])], read_steps(0..12)].concat();
    messages[0]["content"][0]["cache_control"] = mark.clone();
    messages[23]["content"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"type": "thinking", "thinking": "Hm.", "signature": "EqQB"}));
    let list = compacted(&app, json!({"messages": messages, "token_budget": BUDGET})).await;
    assert_eq!((&list[0]["content"][0]["cache_control"], &list[list.len() - 2]), (&mark, &messages[23]));
    let again = [list, read_steps(12..20)].concat();
    assert_eq!(
        json!(compacted(&app, json!({"messages": again, "token_budget": BUDGET})).await)
            .to_string()
            .matches("cache_control")
            .count(),
        1
    );

    let list =
        compacted(&app, json!({"messages": messages, "token_budget": BUDGET, "drop_thinking": true})).await;
    assert_eq!(list[list.len() - 2..], read_step("r11", &[]));
}

#[tokio::test]
async fn count_tokens_gets_the_compacted_list_and_a_summary_names_only_the_requests_tools() {
    let messages = [vec![user_blocks(&["Audit."])], read_steps(0..12)].concat();
    for flags in [&[][..], &["--proxy-clear-results"]] {
        let (upstream, app) = Upstream::with_proxy(&[flags, &["--proxy-token-budget=2500"]].concat()).await;
        for (tool, names_it) in [("Read", false), ("mcp__recap__session_expand", true)] {
            let (client, request) =
                (app.in_session(tool), json!({"messages": messages, "tools": [{"name": tool}]}));
            client.post("/v1/messages/count_tokens", request.clone()).await.ok();
            client.get(&format!("/sessions/{tool}")).await.problem(404, "not_found");
            let counted = upstream.last();
            assert_eq!(client.post("/v1/messages", request).await.headers["x-recap-compacted"], "true");
            assert_eq!(counted.bytes, upstream.last().bytes);
            let sent = json!(counted.messages()).to_string();
            assert_eq!(
                (sent.contains("session_expand"), sent.contains("session_search")),
                (names_it, false),
                "{sent}"
            );
        }
    }
}

#[tokio::test]
async fn a_larger_budget_gives_the_summary_more_room() {
    let app = TestApp::start().await;
    let said = |n: usize| {
        format!("Order KQ{n}71 for parcel PX{n}09 goes to depot/d{n}.csv. {}", "lorem ".repeat(30))
    };
    let texts: Vec<_> = (0..2601).map(said).collect();
    let messages = chat(&texts.iter().map(String::as_str).collect::<Vec<_>>());
    let size = async |budget: usize| {
        let list = compacted(
            &app.in_session(&budget.to_string()),
            json!({"messages": messages, "token_budget": budget}),
        )
        .await;
        recap::text::Tokens::of(text(&list[0]["content"])).0
    };
    let (small, large) = (size(30_000).await, size(100_000).await);
    assert!(small < 2200 && (3000..5200).contains(&large), "{small}, {large}");
}
