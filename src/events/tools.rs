//! Classifying agents' tools by name. A name that is not here is judged by its verb.

/// A kind of tool or program, by what it does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tool {
    /// Runs a command line. `true` if a result without an error flag means that it exited with 0.
    Shell(bool),
    /// Reads more from a running command.
    Poll,
    /// An editor whose `command` says whether it views or edits.
    Editor,
    Patch,
    Edit,
    Read,
    Browse,
    Lookup,
    /// The agent's own notes and bookkeeping.
    Think,
    Ask,
    Finish,
    HandOver,
    Check,
    /// Changes something beyond the working folder.
    Change,
    /// Makes something that has a URL.
    Create,
    /// A program whose effect is not known, or does not matter.
    Run,
}

const TOOLS: &[(Tool, &str)] = &[
    // Claude Code
    (Tool::Shell(true), "Bash PowerShell"),
    (Tool::Edit, "Edit MultiEdit Write NotebookEdit"),
    (Tool::Read, "Read NotebookRead"),
    (Tool::Browse, "Grep Glob LS LSP"),
    (Tool::Lookup, "WebFetch WebSearch Task Agent Workflow TaskOutput BashOutput"),
    (
        Tool::Think,
        "TodoWrite TaskCreate TaskUpdate TaskList TaskGet TaskStop KillShell Monitor Skill SlashCommand",
    ),
    (
        Tool::Think,
        "ToolSearch EnterPlanMode EnterWorktree ExitWorktree ScheduleWakeup CronCreate CronDelete CronList",
    ),
    (Tool::Think, "TeamCreate TeamDelete PushNotification ReportFindings StructuredOutput KillBash"),
    (Tool::Ask, "AskUserQuestion ExitPlanMode"),
    // Codex
    (Tool::Shell(false), "shell shell_command exec_command local_shell container.exec"),
    (Tool::Poll, "write_stdin wait"),
    (Tool::Patch, "apply_patch"),
    (Tool::Read, "view_image"),
    (Tool::Lookup, "spawn_agent wait_agent web__run read_thread_terminal"),
    (
        Tool::Think,
        "update_plan send_input resume_agent close_agent followup_task interrupt_agent create_goal update_goal",
    ),
    (Tool::Ask, "request_user_input"),
    // Gemini CLI and Qwen Code
    (Tool::Shell(false), "run_shell_command"),
    (Tool::Lookup, "codebase_investigator invoke_agent delegate_to_agent agent cli_help"),
    (
        Tool::Think,
        "write_todos todo_write save_memory activate_skill update_topic enter_plan_mode complete_task",
    ),
    (Tool::Think, "cron_create cron_delete task_stop monitor lsp"),
    (Tool::Ask, "ask_user ask_user_question exit_plan_mode"),
    // Copilot CLI and pi
    (Tool::Shell(false), "powershell"),
    (Tool::Poll, "read_bash write_bash read_powershell write_powershell"),
    (Tool::Edit, "write"),
    (Tool::Browse, "ls rg"),
    (
        Tool::Think,
        "report_intent stop_bash stop_powershell update_todo store_memory task_complete write_agent sql",
    ),
    // Cursor and opencode
    (Tool::Shell(false), "Shell"),
    (Tool::Run, "call_mcp_tool CallMcpTool"),
    (Tool::Edit, "Delete StrReplace multiedit"),
    (Tool::Patch, "ApplyPatch"),
    (Tool::Lookup, "ReadLints webfetch websearch codesearch task"),
    (Tool::Think, "todoread todowrite skill CreatePlan SwitchMode"),
    (Tool::Ask, "AskQuestion question"),
    // SWE-agent
    (Tool::Shell(false), "bash"),
    (Tool::Editor, "str_replace_editor str_replace_based_edit_tool"),
    (Tool::Edit, "create edit insert"),
    (Tool::Read, "open"),
    (Tool::Browse, "goto scroll_up scroll_down find_file search_dir search_file filemap"),
    (Tool::Finish, "submit finish"),
    // Plain functions
    (Tool::Think, "think"),
    (Tool::Lookup, "calculator python code_interpreter browser web"),
];

const VERBS: &[(Tool, &str)] = &[
    (
        Tool::Lookup,
        "get list search find fetch lookup look query calculate compute show check describe retrieve resolve count ask",
    ),
    (Tool::Read, "read view open cat"),
    (Tool::Browse, "grep glob wait sleep"),
    (Tool::Edit, "edit write patch replace append"),
    (Tool::Create, "create post publish"),
    (Tool::Finish, "handoff"),
    (Tool::Change, "add book cancel delete modify remove send set update transfer"),
    (Tool::Change, "reply merge close save upload insert move assign deploy push refund"),
];

/// The people to whom a tool such as `transfer_to_human_agents` hands over.
const PEOPLE: [&str; 8] =
    ["human", "person", "operator", "representative", "live", "staff", "supervisor", "manager"];

pub(super) fn find_in(table: &[(Tool, &str)], name: &str, separator: char) -> Option<Tool> {
    table.iter().find(|(_, names)| names.split(separator).any(|known| known == name)).map(|(tool, _)| *tool)
}

pub(super) fn by_name(name: &str) -> Option<Tool> {
    find_in(TOOLS, name, ' ')
}

/// The lower-case words of `get_user` or `mcp__tracker__createIssue`.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let name = name.rsplit("__").next().unwrap_or_default();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())).take(100) {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.replace("check in", "add").split_whitespace().map(String::from).collect()
}

/// Classifies a function by its verb, which is its first word, as in `get_update`, or else its last, as in
/// `shopping_list_add`.
pub(super) fn by_verb(name: &str) -> Option<Tool> {
    let words = words_of(name);
    words.first().into_iter().chain(words.iter().rev()).find_map(|verb| find_in(VERBS, verb, ' '))
}

/// What a tool of no known name does. Most plain functions change something, but a coding agent's MCP tools
/// are too various to assume so.
pub(super) fn guess(name: &str) -> Tool {
    let words = words_of(name);
    let server = name.rsplit_once("__").map(|(server, _)| server.to_lowercase());
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.iter().any(|wanted| word.starts_with(wanted)));
    match (by_verb(name), server) {
        // A browser that the agent looks through, and the desktop app's own tools.
        (_, Some(server))
            if ["browser", "playwright", "chrome", "__ccd_"].iter().any(|it| server.contains(it)) =>
        {
            Tool::Run
        }
        _ if has(&["escalat"])
            || has(&["transfer", "hand", "connect", "route", "forward"]) && has(&PEOPLE) =>
        {
            Tool::HandOver
        }
        (Some(tool), _) => tool,
        (None, Some(_)) => Tool::Run,
        (None, None) => Tool::Change,
    }
}
