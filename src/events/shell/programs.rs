//! Classifying shell commands by program, and finding the files that they change.

use crate::events::tools::{Tool, find_in};

/// Words that only say how the command after them is run.
const WRAPPERS: &str = "env sudo time timeout command exec nice xcrun npx bunx uvx rtk do then else if ! {";

/// The kinds of programs, by a command's first words, the longest match first.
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
    (Tool::Check, "Invoke-Pester,gotestsum,bats,biome check,biome ci,ava,phpstan,vite build,next build"),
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
const RUNNERS: &str = "go cargo npm pnpm yarn bun deno make just task mise mvn mvnw gradle gradlew dotnet swift mix rake \
    bazel zig turbo nx flutter dart sbt";
const CHECKS: &str = "test tests build lint check clippy vet typecheck nextest verify compile";
/// How the names of programs end that do nothing but check: `textlint`, `markdownlint-cli2`, `svelte-check`.
const CHECKER_ENDINGS: [&str; 3] = ["lint", "-check", "-tsc"];
const TEST_WORDS: [&str; 10] =
    ["test", "spec", "jest", "mocha", "pester", "bats", "phpunit", "tox", "nox", "ava"];

/// A command's words from the program's bare name on, without what only prepares its run.
pub(super) fn strip_wrappers(words: &[String]) -> Vec<&str> {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let mut rest = &words[..];
    loop {
        rest = match rest {
            ["command", "-v", ..] => return vec!["which"],
            ["uv" | "poetry" | "pipenv", "run", rest @ ..]
            | [
                "bundle" | "pnpm" | "mise" | "npm" | "yarn" | "bun" | "rtk",
                "exec" | "dlx" | "x" | "proxy",
                rest @ ..,
            ]
            | ["python" | "python3", "-m", rest @ ..] => rest,
            [first, rest @ ..]
                if WRAPPERS.split(' ').any(|wrapper| wrapper == *first)
                    || first.contains('=')
                    || first.starts_with(|c: char| c.is_ascii_digit() || c == '-') =>
            {
                rest
            }
            _ => break,
        };
    }
    let Some((program, arguments)) = rest.split_first() else { return Vec::new() };
    let name = program.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = name.split('@').next().unwrap_or_default().trim_end_matches(".exe").trim_end_matches(".cmd");
    [&[name], arguments].concat()
}

/// What kind of program a command runs. `words` come from [`strip_wrappers`].
pub(super) fn classify(words: &[&str]) -> Tool {
    let known =
        (1..=words.len().min(3)).rev().find_map(|count| find_in(PROGRAMS, &words[..count].join(" "), ','));
    let is_check =
        |task: &&str| task.split([':', '-', '_']).any(|word| CHECKS.split(' ').any(|check| check == word));
    let runs_check = match words {
        ["make"] | ["python" | "python3", "manage.py", "test", ..] | ["node", "--test", ..] => true,
        ["go" | "cargo", "run", ..]
        | [_, "install" | "i" | "add" | "get" | "remove" | "help" | "version" | "cache" | "clean", ..]
            if words[0] != "mvn" && words[0] != "xcodebuild" && !words[0].starts_with("gradle") =>
        {
            false
        }
        ["xcodebuild", arguments @ ..] => {
            arguments.iter().filter(|word| !word.starts_with('-')).any(is_check)
        }
        ["prettier" | "black" | "rustfmt", arguments @ ..] | ["cargo", "fmt", arguments @ ..] => {
            arguments.contains(&"--check")
        }
        [program, tasks @ ..] if RUNNERS.split(' ').any(|runner| runner == *program) => {
            tasks.iter().take(4).filter(|task| !task.starts_with('-')).any(is_check)
        }
        [program, ..] => {
            CHECKER_ENDINGS.iter().any(|end| program.ends_with(end) || program.contains("lint-"))
        }
        [] => false,
    };
    match known {
        _ if words
            .iter()
            .any(|word| ["--version", "--help", "--dry-run", "--list", "-list"].contains(word)) =>
        {
            Tool::Lookup
        }
        Some(tool) => tool,
        None if runs_check => Tool::Check,
        None => Tool::Run,
    }
}

/// Whether a check runs tests, and is no build or linter.
pub(super) fn runs_tests(words: &[&str]) -> bool {
    let names = words.iter().take(if words[0] == "xcodebuild" { usize::MAX } else { 4 });
    let mut names = names
        .filter(|word| !word.starts_with('-') && !word.contains(['/', '.']))
        .map(|word| word.to_lowercase());
    names.any(|name| TEST_WORDS.iter().any(|word| name.contains(word)) && !name.contains("build"))
}

/// The files that a command's own arguments say it writes or removes; `None` for any other program.
pub(super) fn changed_files<'w>(words: &[&'w str]) -> Option<Vec<&'w str>> {
    let operands =
        |from: usize| words[from..].iter().copied().filter(|word| !word.starts_with('-') && !word.is_empty());
    let has_flag = |letters: &[char]| {
        words.iter().any(|word| {
            word.strip_prefix('-').is_some_and(|flags| !flags.starts_with('-') && flags.contains(letters))
        })
    };
    // Without an extension, it may well be a folder.
    let has_extension = |path: &&str| {
        path.rsplit(['/', '\\']).next().is_some_and(|name| name.trim_matches('.').contains('.'))
    };
    let from = if words.first() == Some(&"git") { 2 } else { 1 };
    Some(match words {
        ["git", "rm", ..] if words.contains(&"--cached") => Vec::new(),
        ["rm", ..] | ["git", "rm", ..] if has_flag(&['r', 'R']) => {
            operands(from).filter(has_extension).collect()
        }
        ["rm" | "tee" | "touch", ..] | ["git", "rm", ..] => operands(from).collect(),
        ["mv", ..] | ["git", "mv", ..] => operands(from).filter(has_extension).collect(),
        ["cp", _, .., to] => [*to].into_iter().filter(has_extension).collect(),
        ["sed", arguments @ ..] => return edited_by_sed(arguments),
        _ => return None,
    })
}

/// The files that `sed` edits; `None` unless it edits in place.
fn edited_by_sed<'w>(arguments: &[&'w str]) -> Option<Vec<&'w str>> {
    let mut is_in_place = false;
    let mut has_script = false;
    let mut operands = Vec::new();
    let mut arguments = arguments.iter().copied().peekable();
    while let Some(word) = arguments.next() {
        match word.strip_prefix('-') {
            Some("-expression" | "-file") => has_script = arguments.next().is_some(),
            Some(long) if long.starts_with('-') => {
                is_in_place |= long.starts_with("-in-place");
                has_script |= long.starts_with("-expression=") || long.starts_with("-file=");
            }
            Some(flags) if flags.contains('i') => {
                is_in_place = true;
                // On macOS the backup's suffix is a word of its own.
                arguments
                    .next_if(|suffix| suffix.is_empty() || suffix.starts_with('.') && !suffix.contains('/'));
            }
            Some(flags) if flags.ends_with(['e', 'f']) => has_script = arguments.next().is_some(),
            Some(_) => {}
            None => operands.push(word),
        }
    }
    is_in_place.then(|| operands.into_iter().skip(usize::from(!has_script)).collect())
}

/// Whether `curl` or `gh api` sends something, and does not only ask.
pub(super) fn sends_data(words: &[&str]) -> bool {
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.trim_start_matches("-X")));
    match words {
        ["gh", "api", ..] if words.contains(&"graphql") => {
            words.iter().any(|word| word.starts_with("query=mutation"))
        }
        ["gh", "api", ..] => has(&["POST", "PUT", "PATCH", "DELETE"]) || has(&["-f", "-F"]) && !has(&["GET"]),
        ["curl", ..] => has(&["POST", "PUT", "PATCH", "DELETE", "-d", "--data"]) && !has(&["-G"]),
        _ => false,
    }
}
