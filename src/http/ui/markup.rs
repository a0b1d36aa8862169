//! Stored text as HTML. This is the only place that writes HTML without a template's escaping.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html as Escape, HtmlSafe};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use crate::search::Highlighter;

/// Markup of ours around text that has been escaped.
#[derive(Default)]
pub(super) struct Markup(String);

impl HtmlSafe for Markup {}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Markup {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn push(&mut self, text: &str) {
        Escape.write_escaped_str(&mut self.0, text).expect("a string takes any text");
    }
}

/// Writes texts, and marks a query's words in them.
#[derive(Default)]
pub(super) struct Highlighting {
    query: Option<Highlighter>,
    marks: usize,
    /// The score and the number of the best mark.
    best: Option<(i64, usize)>,
}

impl Highlighting {
    pub fn marking(query: Highlighter) -> Self {
        Self { query: Some(query), ..Self::default() }
    }

    /// The tag that opens the best mark so far.
    pub fn best_mark(&self) -> Option<String> {
        self.best.map(|(_, number)| format!("<mark id=\"m{number}\">"))
    }

    pub fn plain(&mut self, text: &str) -> Markup {
        let mut markup = Markup::default();
        let mut written = 0;
        for (range, score) in self.query.iter().flat_map(|query| query.find(text)) {
            self.marks += 1;
            if self.best.is_none_or(|(best, _)| score > best) {
                self.best = Some((score, self.marks));
            }
            markup.push(&text[written..range.start]);
            write!(markup.0, "<mark id=\"m{}\">", self.marks).expect("a string takes any text");
            markup.push(&text[range.clone()]);
            markup.0 += "</mark>";
            written = range.end;
        }
        markup.push(&text[written..]);
        markup
    }

    /// Renders what a user typed. It is never read as Markdown, which would eat the marks in `__init__.py` or
    /// `C:\.ssh`.
    pub fn typed(&mut self, text: &str) -> Markup {
        if text.is_empty() {
            Markup::default()
        } else {
            Markup(format!("<p class=\"text\">{}</p>", self.plain(text)))
        }
    }

    pub fn diff(&mut self, diff: &str) -> Markup {
        let line = |line: &str| match (line.bytes().next(), self.plain(line)) {
            (Some(b'+'), line) => format!("<ins>{line}</ins>"),
            (Some(b'-'), line) => format!("<del>{line}</del>"),
            (_, line) => line.0,
        };
        Markup(diff.split_inclusive('\n').map(line).collect())
    }

    /// Renders Markdown. HTML in it stays text, an image becomes a link, and any but a web or mail address is
    /// only shown.
    pub fn markdown(&mut self, text: &str) -> Markup {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let mut markup = Markup::default();
        let mut open_links = Vec::new();
        let ours = |html: String| Event::InlineHtml(html.into());
        let events =
            pulldown_cmark::TextMergeStream::new(Parser::new_ext(text, options)).map(|event| match event {
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => ours(self.plain(&text).0),
                Event::Code(code) => ours(format!("<code>{}</code>", self.plain(&code))),
                // In a chat, a new line is meant.
                Event::SoftBreak => Event::HardBreak,
                Event::Start(Tag::HtmlBlock) => ours("<p class=\"text\">".into()),
                Event::End(TagEnd::HtmlBlock) => ours("</p>".into()),
                Event::Start(
                    Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. },
                ) => {
                    let is_safe =
                        ["https://", "http://", "mailto:"].iter().any(|start| dest_url.starts_with(start));
                    open_links.push((!is_safe).then(|| format!(" ({dest_url})")));
                    let link = Tag::Link { link_type: LinkType::Inline, dest_url, title, id };
                    if is_safe { Event::Start(link) } else { ours(String::new()) }
                }
                Event::End(TagEnd::Link | TagEnd::Image) => match open_links.pop().flatten() {
                    Some(target) => ours(format!("<span class=\"aside\">{}</span>", self.plain(&target))),
                    None => Event::End(TagEnd::Link),
                },
                // The page's own headings come first.
                Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
                    Event::Start(Tag::Heading { level: HeadingLevel::H4, id, classes, attrs })
                }
                Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
                // An alignment would be an inline style, which the page's policy forbids.
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                other => other,
            });
        pulldown_cmark::html::push_html(&mut markup.0, events);
        markup
    }
}

/// Renders a summary, with its code spans set as code. It has no link, so it may stand in one.
pub(super) fn summary(summary: &str) -> Markup {
    let text = summary.lines().map(|line| field_label(line).unwrap_or(line)).collect::<Vec<_>>().join("\n");
    let mut markup = Markup::default();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        markup.push(before);
        markup.0 += &format!("<code>{}</code>", Highlighting::default().plain(code));
        rest = after;
    }
    markup.push(rest);
    markup
}

/// The label for a line that names a field. A run's summary has the API's names for its fields.
fn field_label(line: &str) -> Option<&'static str> {
    Some(match line {
        "goals:" => "Goals:",
        "pending:" => "Still to do:",
        "facts:" => "Learned and done:",
        "last_output_digest:" => "Last result:",
        "note:" => "Note:",
        _ => return None,
    })
}

/// The summary of a run or a memory: a list of its lines, under a heading for each field.
pub(super) fn outline(text: &str) -> Markup {
    let line = |line: &str| match field_label(line) {
        Some(label) => format!("</ul><h2>{label}</h2><ul>"),
        None => format!("<li dir=\"auto\">{}</li>", summary(line.trim_start().trim_start_matches("- "))),
    };
    let lines: String = text.lines().filter(|line| !line.trim().is_empty()).map(line).collect();
    Markup(format!("<ul>{lines}</ul>").replace("<ul></ul>", ""))
}
