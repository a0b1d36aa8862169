//! What recap knows of tools and programs. A name that is not here is judged by its verb.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tool {
    /// Runs a command line. `true` if a result without an error flag means that it exited with 0.
    Shell(bool),
    /// Reads more from a running command.
    Poll,
    /// Its `command` says whether it views or edits.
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
    Check,
    /// Changes something beyond the working folder.
    Change,
    /// Makes something that has an address.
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
    (Tool::Think, "ToolSearch EnterPlanMode"),
    (Tool::Ask, "AskUserQuestion ExitPlanMode"),
    // Codex
    (Tool::Shell(false), "shell shell_command exec_command local_shell container.exec"),
    (Tool::Poll, "write_stdin"),
    (Tool::Patch, "apply_patch"),
    (Tool::Read, "view_image"),
    (Tool::Lookup, "spawn_agent wait_agent"),
    (Tool::Think, "update_plan send_input resume_agent close_agent"),
    (Tool::Ask, "request_user_input"),
    // Cursor and opencode
    (Tool::Edit, "Delete multiedit"),
    (Tool::Patch, "ApplyPatch"),
    (Tool::Lookup, "ReadLints webfetch websearch codesearch task"),
    (Tool::Think, "todoread skill"),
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

/// A function with none of these may well change something.
const VERBS: &[(Tool, &str)] = &[
    (
        Tool::Lookup,
        "get list search find fetch lookup look query calculate compute show check describe retrieve resolve count",
    ),
    (Tool::Read, "read view open cat"),
    (Tool::Browse, "grep glob wait sleep"),
    (Tool::Edit, "edit write patch replace append"),
    (Tool::Create, "create post publish"),
    (Tool::Finish, "transfer handoff escalate"),
    (Tool::Change, "add book cancel delete modify remove send set update"),
];

/// By a command's first words, the longest match first.
const PROGRAMS: &[(Tool, &str)] = &[
    (
        Tool::Browse,
        "ls,rg,grep,find,fd,pwd,wc,tree,cd,echo,printf,sleep,wait,which,export,set,true,test,[,sort,awk,jq,mkdir",
    ),
    (Tool::Read, "cat,sed,nl,head,tail,less"),
    (
        Tool::Lookup,
        "git status,git diff,git log,git show,git grep,git blame,git branch,git rev-parse,git merge-base,git ls-files",
    ),
    (
        Tool::Lookup,
        "gh pr view,gh pr list,gh pr diff,gh pr checks,gh issue view,gh issue list,gh run,gh api,curl,diff",
    ),
    (Tool::Lookup, "docker ps,docker logs,kubectl get,kubectl describe,kubectl logs,go doc,go list"),
    (
        Tool::Check,
        "pytest,tox,nox,unittest,mypy,pyright,ruff check,flake8,pylint,jest,vitest,mocha,tsc,eslint,rspec,rubocop,phpunit",
    ),
    (
        Tool::Check,
        "golangci-lint run,staticcheck,shellcheck,ctest,ninja,pre-commit run,playwright test,docker build",
    ),
    (
        Tool::Create,
        "gh pr create,gh pr comment,gh issue create,gh issue comment,gh release create,gh repo create,gh gist create",
    ),
    (Tool::Create, "glab mr create,glab issue create"),
    (Tool::Change, "git push,git merge,git rebase,git reset --hard,npm publish,cargo publish,docker push"),
    (
        Tool::Change,
        "gh pr merge,gh pr edit,gh pr close,gh pr ready,gh pr review,gh issue close,gh issue edit",
    ),
    (
        Tool::Change,
        "kubectl apply,kubectl delete,terraform apply,terraform destroy,helm install,helm upgrade",
    ),
];

/// Programs that run a task by name, and the words by which a task is a check.
const RUNNERS: &str = "go cargo npm pnpm yarn bun deno make just task mise mvn mvnw gradle gradlew dotnet swift mix rake bazel zig";
const CHECKS: &str = "test tests build lint check clippy vet typecheck nextest verify compile";

fn find_in(table: &[(Tool, &str)], name: &str, separator: char) -> Option<Tool> {
    table.iter().find(|(_, names)| names.split(separator).any(|known| known == name)).map(|(tool, _)| *tool)
}

pub(super) fn named(name: &str) -> Option<Tool> {
    find_in(TOOLS, name, ' ')
}

/// The lower-case words of `get_user` or `mcp__tracker__createIssue`.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, name) = (String::new(), name.rsplit("__").next().unwrap_or_default());
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())).take(100) {
        spaced.extend((c.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.replace("check in", "add").split_whitespace().map(String::from).collect()
}

/// A function's verb is its first word, as in `get_update`, or else its last, as in `shopping_list_add`.
pub(super) fn by_verb(name: &str) -> Option<Tool> {
    let words = words_of(name);
    words.first().into_iter().chain(words.iter().rev()).find_map(|verb| find_in(VERBS, verb, ' '))
}

/// `words` are a command's, its program without a folder.
pub(super) fn program(words: &[&str]) -> Tool {
    let known =
        (1..=words.len().min(3)).rev().find_map(|count| find_in(PROGRAMS, &words[..count].join(" "), ','));
    let is_check =
        |task: &&str| task.split([':', '-', '_']).any(|word| CHECKS.split(' ').any(|check| check == word));
    let runs_check = match words {
        ["make"] | ["python" | "python3", "manage.py", "test", ..] => true,
        ["go" | "cargo", "run", ..] | [_, "install" | "i" | "add" | "get" | "remove", ..] => false,
        [program, tasks @ ..] => {
            RUNNERS.split(' ').any(|runner| runner == *program)
                && tasks.iter().take(4).filter(|task| !task.starts_with('-')).any(is_check)
        }
        [] => false,
    };
    match known {
        _ if words.iter().any(|word| ["--version", "--help", "--dry-run"].contains(word)) => Tool::Lookup,
        Some(tool) => tool,
        None if runs_check => Tool::Check,
        None => Tool::Run,
    }
}
