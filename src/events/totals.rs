//! Parsing the summary lines of test runners, builds and linters for a pass or a failure.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::{pattern, without_markers};

/// What a summary line reports on.
#[derive(Clone, Copy, PartialEq)]
enum CheckKind {
    Tests,
    /// A build or a linter.
    Other,
    /// Whatever task was run.
    Task,
}

/// What a summary line says of the run.
#[derive(Clone, Copy, PartialEq)]
enum RunnerVerdict {
    Failed,
    Passed,
    /// One package or step has passed. That stands for the run only if its end is in view.
    PartPassed,
}

use CheckKind::{Other, Task, Tests};
use RunnerVerdict::{Failed, PartPassed, Passed};

/// The patterns of summary lines. `N` stands for a number above 0. A line that matches a failure is not a pass
/// as well.
const TOTALS: &[(CheckKind, RunnerVerdict, &str)] = &[
    // pytest
    (Tests, Failed, r"(?:=+ )?(?:\d+ [a-z]+, )*N (?:failed|errors?)(?:, \d+ [a-z]+)* in [\d.]+s"),
    (Tests, Passed, r"(?:=+ )?N passed(?:, \d+ [a-z]+)* in [\d.]+s"),
    // Jest, Vitest and nextest
    (
        Tests,
        Failed,
        r"(?:Tests|Test Files|Test Suites|Errors|Summary \[.*\]):? +(?:.* )?N (?:failed|errors?)",
    ),
    (Tests, Passed, r"(?:Tests|Summary \[.*\]):? +(?:.* )?N passed"),
    // Bun, Mocha, Playwright and Node
    (Tests, Failed, r"N (?:fail|failing|failed)$|[#ℹ] fail N$"),
    (Tests, Passed, r"0 fail$|[#ℹ] fail 0$"),
    (Tests, PartPassed, r"N (?:passing|passed)(?: \([\d.]+m?[sm]\))?$"),
    // Cargo and Go
    (
        Tests,
        Failed,
        r"test result: FAILED|--- FAIL: |FAIL$|FAIL\s+\S+\s+(?:[\d.]+s$|\[)|DONE \d+ tests.* N (?:failure|error)",
    ),
    (Tests, PartPassed, r"test result: ok\. N passed|ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?:\s+coverage.*)?$"),
    (Tests, Passed, r"DONE N tests"),
    // Xcode, unittest, Pester, .NET, Maven, RSpec and ExUnit
    (
        Tests,
        Failed,
        r"\*\* TEST (?:[A-Z]+ )?FAILED|Executed \d+ tests?, with (?:.* and )?N failures?|FAILED \((?:failures|errors)=",
    ),
    (
        Tests,
        Failed,
        r"(?:Tests Passed:|Failed!|Tests run:) .*(?:Failed|Failures|Errors): +N|\d+ (?:examples?|tests?), N failures?",
    ),
    (
        Tests,
        Passed,
        r"\*\* TEST (?:EXECUTE )?SUCCEEDED|Tests Passed: N, Failed: 0|N (?:examples?|tests?), 0 failures",
    ),
    (
        Tests,
        PartPassed,
        r"Executed N tests?, with (?:.* and )?0 failures|OK(?: \(skipped=\d+\))?$|Passed! +- Failed: +0",
    ),
    // Builds and linters
    (Other, Failed, r"\*\* BUILD FAILED|Found N errors?|N issues:|✖ \d+ problems? \(N errors?"),
    (
        Other,
        PartPassed,
        r"\*\* BUILD SUCCEEDED|Build (?:complete!|succeeded)|Finished .* target\(s\)|✓ built in ",
    ),
    (Other, PartPassed, r"0 issues\.|All checks passed!|Success: no issues found|Found 0 errors"),
    (
        Task,
        Failed,
        r"error: could not compile|BUILD FAIL|make(?:\[\d+\])?: \*\*\* .*Error \d+$|ERROR task failed",
    ),
    (Task, Failed, r#"error: script ".*" exited with code|ELIFECYCLE|npm (?:ERR!|error) Lifecycle script"#),
    (Task, Passed, r"BUILD SUCCESS"),
];

/// The totals in one output.
pub(super) struct Totals(Vec<(CheckKind, RunnerVerdict)>);

impl Totals {
    pub fn read<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        static SET: LazyLock<RegexSet> = LazyLock::new(|| {
            let number = pattern(r"\bN\b");
            let source = |(.., source): &(_, _, &str)| {
                format!("^(?:{})", number.replace_all(source, "[1-9][0-9]*").replace(r"\d", "[0-9]"))
            };
            RegexSet::new(TOTALS.iter().map(source)).expect("the totals are valid patterns")
        });
        // Task runners put the task's name before each line.
        static TASK: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(?:\[[^\]]{1,40}\] +|\S+[: ](?:test|lint|build): +)"));
        let total = |line: &str| {
            let line = without_markers(line);
            let first = SET.matches(TASK.replace(line.trim(), "").trim()).into_iter().next()?;
            let (kind, verdict, _) = TOTALS[first];
            Some((kind, verdict))
        };
        Self(lines.filter(|line| line.len() < 300).filter_map(total).collect())
    }

    /// Whether one check passed. `is_alone`: no other check has written to this output. `shows_end`: its last
    /// lines are there.
    pub fn verdict(&self, runs_tests: bool, is_alone: bool, shows_end: bool) -> Option<bool> {
        let own = if runs_tests { Tests } else { Other };
        let is_own = |kind: CheckKind| kind == own || kind == Task && is_alone;
        if self.0.iter().any(|(kind, verdict)| *verdict == Failed && (is_own(*kind) || is_alone)) {
            return Some(false);
        }
        let passes = |(kind, verdict): &(CheckKind, RunnerVerdict)| {
            is_own(*kind) && (*verdict == Passed || *verdict == PartPassed && shows_end)
        };
        let has_other_failure = self.0.contains(&(Task, Failed));
        (self.0.iter().any(passes) && !has_other_failure).then_some(true)
    }
}
