//! Facts from turns: checks, commits, files, errors and endings.

use std::collections::BTreeMap;

use serde_json::{Value, json, value::to_raw_value};

use super::{FactsState, Workspace};
use crate::transcript::Message;

/// The facts of a session with those messages and that metadata.
fn facts_of(messages: &[Value], metadata: &[(&str, &str)]) -> Value {
    let turn = |message| Message::read(&to_raw_value(message).unwrap(), "").unwrap().into_turn();
    let turns: Vec<_> = messages.iter().map(turn).collect();
    let metadata: BTreeMap<_, _> = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    json!(FactsState::of(&turns).facts(&Workspace::of(&metadata)))
}

/// The facts of a request and those steps, in the project `shop` at `folder`.
fn facts_in(folder: &str, steps: &[Vec<Value>]) -> Value {
    facts_of(&[chat(&["Fix the build."]), steps.concat()].concat(), &[("cwd", folder), ("project", "shop")])
}

/// Alternating user and assistant turns.
fn chat(texts: &[&str]) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect()
}

/// A call without a result.
fn tool_use(name: &str, input: Value) -> Value {
    json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": name, "input": input}]})
}

/// A call and its result.
fn tool_step(name: &str, input: Value, result: &str, is_error: bool) -> Vec<Value> {
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": result, "is_error": is_error});
    vec![tool_use(name, input), json!({"role": "user", "content": [result]})]
}

fn bash_step(command: &str, result: &str, is_error: bool) -> Vec<Value> {
    tool_step("Bash", json!({"command": command}), result, is_error)
}

fn edit_step(path: &str, is_error: bool) -> Vec<Value> {
    tool_step(
        "Edit",
        json!({"file_path": path}),
        if is_error { "String not found" } else { "Updated" },
        is_error,
    )
}

/// One field of every entry of a list.
fn column(entries: &Value, field: &str) -> Value {
    entries.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

/// Two fields of every entry of a list.
fn pairs(entries: &Value, keys: [&str; 2]) -> Value {
    entries.as_array().unwrap().iter().map(|entry| json!(keys.map(|key| &entry[key]))).collect()
}

#[test]
fn a_checks_verdict_is_its_exit_code_or_its_runners_total_or_none() {
    for (command, output, expected) in [
        ("bun run test 2>&1 | tail", "error: boom\n 12 pass\n 0 fail", json!([["bun run test", true]])),
        ("bun test | tail", " 11 pass\n 1 fail", json!([["bun test", false]])),
        ("pytest | tail", "Error: expected\n== 9 passed, 1 skipped in 0.3s ==", json!([["pytest", true]])),
        ("pytest | tail", "== 1 failed, 8 passed in 0.3s ==", json!([["pytest", false]])),
        ("go test ./... | tail", "ok  \tshop/cart\t0.2s", json!([["go test ./...", true]])),
        ("go test ./... | head -1", "ok  \tshop/cart\t0.2s", json!([["go test ./...", null]])),
        ("go test -v ./... | grep Cart", "--- PASS: TestCart (0.0s)", json!([["go test -v ./...", null]])),
        ("cargo test | tail", "Finished `test` profile target(s) in 1s", json!([["cargo test", null]])),
        ("npm test; echo done", "error: boom\ndone", json!([["npm test", null]])),
        ("npm test || true", "", json!([["npm test", null]])),
        ("set -eo pipefail\nnpm test | tail\necho done", "done", json!([["npm test", true]])),
        ("make lint; make test", "", json!([["make lint", null], ["make test", true]])),
        ("make test && git push", "Exit code 1\nrejected", json!([["make test", null]])),
        ("cd app && npm ci && npm test", "Exit code 1\nno lock file", json!([["npm ci && npm test", false]])),
        ("timeout 5 make test", "Exit code 124", json!([["timeout 5 make test", null]])),
        (
            "xcodebuild -scheme A -quiet test | tail",
            "** TEST FAILED **",
            json!([["xcodebuild -scheme A -quiet test", false]]),
        ),
        ("Invoke-Pester ./tests", "", json!([["Invoke-Pester ./tests", true]])),
        ("npx textlint README.md", "Exit code 1", json!([["npx textlint README.md", false]])),
    ] {
        let facts = facts_in("/w/shop", &[bash_step(command, output, output.starts_with("Exit code"))]);
        assert_eq!(pairs(&facts["checks"], ["command", "passed"]), expected, "{command}");
        let has_failed = output.starts_with("Exit code") || expected[0][1] == false;
        assert_eq!(facts["errors"].as_array().unwrap().len(), usize::from(has_failed), "{command}");
    }
    let one_test = "go test ./cart -run TestTotal";
    let steps = [bash_step("go test ./...", "Exit code 1\nFAIL", true), bash_step(one_test, "ok", false)];
    let checks = facts_in("/w/shop", &steps)["checks"].take();
    assert_eq!(pairs(&checks, ["command", "passed"]), json!([["go test ./...", false], [one_test, true]]));
}

#[test]
fn a_commit_counts_once_and_only_in_the_sessions_repository() {
    let (made, fix) = ("[main 4f2a91c] Fix\n 1 file changed", json!([["4f2a91c", "Fix"]]));
    let cases: [(&[(&str, &str)], Value); 15] = [
        (&[("git commit -q -m Fix && git log --oneline -2", "4f2a91c Fix\n1111111 Older")], fix.clone()),
        (
            &[
                ("git commit -qF - <<'END'\nFix\n\nWhy.\nEND", ""),
                ("git log --oneline", "4f2a91c (HEAD) Fix"),
            ],
            fix.clone(),
        ),
        (&[("git commit -q -m Fix; git log --oneline -1", "nothing to commit\n1111111 Older")], json!([])),
        (&[("rtk git commit -m Fix", made)], fix.clone()),
        (&[("rtk git commit -m Fix", "ok ✓")], json!([["", "Fix"]])),
        (&[("rtk git commit -m Fix", "FAILED: git commit")], json!([])),
        (&[("git commit -m Fxi", "[main 1111111] Fxi"), ("git commit --amend -m Fix", made)], fix.clone()),
        (&[("cd /tmp/x && git init && git commit -m Fix", made)], json!([])),
        (&[("d=$(mktemp -d); git -C $d commit -m Fix", made)], json!([])),
        (&[("mkdir t && cd t && git init", ""), ("git commit -m Fix", made)], json!([])),
        (&[("cd ../other && git commit -m Fix", made)], json!([])),
        (
            &[(
                "(cd /tmp/x; git commit -m Try); git commit -m Fix",
                "[main 1111111] Try\n[main 4f2a91c] Fix",
            )],
            fix.clone(),
        ),
        (&[("git init -q . && git commit -m Fix", made)], fix.clone()),
        (&[("cd /w/shop/cart && git commit -m Fix", made)], fix.clone()),
        (&[("git worktree add -b b /tmp/b", ""), ("git -C /tmp/b commit -m Fix", made)], fix),
    ];
    for (commands, expected) in cases {
        let steps: Vec<_> =
            commands.iter().map(|(command, output)| bash_step(command, output, false)).collect();
        let facts = facts_in("/w/shop", &steps);
        assert_eq!(pairs(&facts["commits"], ["sha", "subject"]), expected, "{commands:?}");
    }
}

#[test]
fn each_changed_file_is_listed_once_by_its_relative_path_and_none_is_invented() {
    let power_shell = |command: &str| tool_step("PowerShell", json!({"command": command}), "", false);
    let on_windows = [
        edit_step(r"D:\p\src\a.go", false),
        edit_step("/d/p/src/a.go", false),
        edit_step("d:/P/src/../src/a.go", false),
        bash_step("sed -i -e 's/a/b/' -e 'y/c/d/' src/a.go", "", false),
        power_shell("$notes = @'\nit's a -> b.txt\nrm c.txt\n'@\n$notes > docs\\notes.md"),
    ];
    let files = facts_in(r"D:\p", &on_windows)["files_changed"].take();
    assert_eq!(column(&files, "path"), json!(["src/a.go", "docs/notes.md"]));

    let on_unix = [
        bash_step("sed -E -i '' '1d' x.yml; rm -rf dist; [[ a > b ]] || touch maybe.txt", "", false),
        bash_step("cd web", "", false),
        bash_step("echo a > ./app.js", "", false),
        bash_step("cd web && echo b >> app.js", "", false),
        edit_step("/w/shop/web/app.js", false),
    ];
    let files = facts_in("/w/shop", &on_unix)["files_changed"].take();
    assert_eq!(column(&files, "path"), json!(["x.yml", "web/app.js"]));
}

#[test]
fn an_errors_text_is_the_line_that_says_what_went_wrong() {
    for (output, line) in [
        (
            "$ eslint src\n\nsrc/a.ts\n  3:1  error  Unexpected var  no-var\n",
            "3:1 error Unexpected var no-var",
        ),
        ("> shop@1 lint\n> tsc\nsrc/a.ts(3,1): error TS2304: No x.", "src/a.ts(3,1): error TS2304: No x."),
        ("level=info msg=\"failed files: none\"\na.go:3:1: x is unused\n1 issues:", "a.go:3:1: x is unused"),
        ("error: expected in this test\n(fail) adds up\n 1 fail", "(fail) adds up"),
        (
            &format!("/w/{}run.sh: cannot execute binary file", "folder/".repeat(30)),
            "…/run.sh: cannot execute binary file",
        ),
        ("Checking a\nChecking b\nChecking c", "Exit code 1"),
    ] {
        let facts =
            facts_in("/w/shop", &[bash_step("npm run lint", &format!("Exit code 1\n{output}"), true)]);
        assert_eq!(column(&facts["errors"], "text"), json!([line]));
    }
}

#[test]
fn the_exit_code_is_read_wherever_an_agent_puts_it() {
    for (tool, failed, passed) in [
        (
            "run_shell_command",
            "<untrusted_context>\nOutput: off by one\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>",
            "<untrusted_context>\nOutput: (empty)\nProcess Group PGID: 7\n</untrusted_context>",
        ),
        (
            "run_shell_command",
            "Command: make test\nDirectory: (root)\nOutput: off by one\nError: (none)\nExit Code: 2\nSignal: (none)\nProcess Group PGID: 7",
            "Command: make test\nDirectory: (root)\nOutput: (empty)\nError: (none)\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 7",
        ),
        ("bash", "off by one\n<shellId: 3 completed with exit code 2>", "<exited with exit code 0>"),
        ("bash", "off by one\n\nCommand exited with code 2", "Exit code: 0"),
        ("shell", r#"{"output":"off by one","metadata":{"exit_code":2}}"#, r#"{"stdout":"","exit_code":0}"#),
    ] {
        let run = |result| [tool_step(tool, json!({"command": "make test"}), result, false)];
        let facts = facts_in("/w/shop", &run(failed));
        assert_eq!(
            (&facts["checks"][0]["passed"], &facts["errors"][0]["text"]),
            (&json!(false), &json!("off by one"))
        );
        assert_eq!(facts_in("/w/shop", &run(passed))["checks"][0]["passed"], true, "{passed}");
    }
}

#[test]
fn the_ending_is_classified_by_the_last_turns() {
    let refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse pnpm.";
    let reply = |text: &str| vec![json!({"role": "assistant", "content": text})];
    let endings = [
        (reply("It is fixed. Is there anything else I can do?"), "answered"),
        ([reply("It is fixed."), chat(&["Thanks, bye!"]), chat(&["/exit"])].concat(), "answered"),
        (reply("Welche Datei?\n1. a.rs\n2. b.rs"), "asked"),
        (vec![tool_use("AskUserQuestion", json!({}))], "asked"),
        (chat(&["[Request interrupted by user]"]), "interrupted"),
        ([reply("Done."), chat(&["Thanks. Ahora arregla el login."])].concat(), "open"),
        ([reply("Done."), chat(&["The thank-you page returns 500."])].concat(), "open"),
        ([reply("Done."), chat(&["/tmp is full"])].concat(), "open"),
        (bash_step("make", "Exit code 2", true), "failed"),
        (vec![json!({"role": "system", "content": "API Error: 529 Overloaded"})], "failed"),
        ([reply("Shall I?"), chat(&["yes"])].concat(), "open"),
        (vec![tool_use("Bash", json!({"command": "ls"}))], "open"),
        (
            [
                tool_step("transfer_to_human_agents", json!({}), "Done", false),
                reply("A colleague takes over."),
                chat(&["Thanks"]),
            ]
            .concat(),
            "handed_over",
        ),
        (tool_step("transfer_to_human_agents", json!({}), "Error: nobody is there", false), "failed"),
        (tool_step("transfer_funds", json!({"to": "savings"}), "Done", false), "open"),
        (
            [reply("Shall I also book a hotel?"), chat(&["No, that's all. Have a nice day!"])].concat(),
            "answered",
        ),
        ([bash_step("make", "", false), chat(&["Thanks, bye!"])].concat(), "answered"),
        ([reply("Anything more?"), chat(&["Das war alles, bis bald. ###STOP###"])].concat(), "answered"),
        (bash_step("npm i", refusal, true), "interrupted"),
    ];
    for (turns, state) in endings {
        let facts = facts_of(&[chat(&["Fix the build."]), turns.clone()].concat(), &[]);
        assert_eq!(facts["ending"]["state"], state, "{turns:?}");
    }
    let refused = facts_in("/w/shop", &[bash_step("npm i", refusal, true)]);
    assert_eq!(
        (column(&refused["requests"], "text"), &refused["errors"]),
        (json!(["Fix the build.", "Use pnpm."]), &json!([]))
    );
}

#[test]
fn a_harnesss_messages_and_tools_are_neither_requests_nor_actions() {
    let turns = [
        chat(&["<teammate-message teammate_id=\"lead\">Port the cart.</teammate-message>"]),
        tool_step("ScheduleWakeup", json!({"delay": 60}), "Scheduled", false),
        tool_step("SendMessage", json!({"to": "lead"}), "Sent", false),
        tool_step("mcp__browser__navigate", json!({"url": "http://localhost"}), "Opened", false),
        tool_step("mcp__tracker__create_issue", json!({"title": "Cart"}), "Made", false),
        chat(&["Unknown skill: foo"]),
        chat(&["<teammate-message teammate_id=\"b\">I am idle.</teammate-message>"]),
    ];
    let facts = facts_of(&turns.concat(), &[]);
    assert_eq!(column(&facts["requests"], "text"), json!(["Port the cart."]));
    assert_eq!(column(&facts["actions"], "tool"), json!(["mcp__tracker__create_issue"]));
}
