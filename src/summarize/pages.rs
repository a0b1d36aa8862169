//! Web pages that a caller sends. The service never fetches a URL.

use dom_smoothie::{Config, Readability, ReadabilityError, TextMode};
use serde_json::value::RawValue;

use super::{Source, flat::Document, sources::size_of};
use crate::{
    error::{Error, Result},
    json::Object,
    text::Redactor,
};

const MOST_PAGES: usize = 100;
const MOST_ELEMENTS: usize = 100_000;
/// Browsers flatten at about this depth. Beyond it, parsing takes quadratic time.
const DEEPEST_NESTING: usize = 512;

pub struct WebPages;

impl Source for WebPages {
    type Input = Vec<Box<RawValue>>;
    type Material = Vec<Document>;

    fn size(pages: &Self::Input) -> usize {
        // Finding the main text costs far more than reading it.
        size_of(pages) * 16
    }

    fn render(&self, pages: Self::Input, redactor: &Redactor) -> Result<Vec<Document>> {
        if pages.len() > MOST_PAGES {
            return Err(Error::invalid(format!(
                "`pages` has {} entries; send at most {MOST_PAGES}",
                pages.len()
            )));
        }
        let read = |(at, page): (usize, &RawValue)| {
            let page = Object::parse(page, format!("pages[{at}]"))?;
            let filled =
                |key| Ok::<_, Error>(page.get::<String>(key)?.filter(|text| !text.trim().is_empty()));
            let url = filled("url")?
                .ok_or_else(|| Error::invalid(format!("`{}` is missing", page.path_of("url"))))?;
            let (title, text, html) = (filled("title")?, filled("text")?, filled("html")?);
            let content = match (text, html) {
                (Some(text), _) => Ok((String::new(), text)),
                (None, Some(html)) => main_text(&html)
                    .map_err(|reason| Error::invalid(format!("`{}` {reason}", page.path_of("html")))),
                (None, None) => Err(Error::invalid(format!(
                    "`{}` has no `text` or `html`, and recap never fetches a URL",
                    page.path()
                ))),
            };
            let content = content.map(|(own_title, text)| {
                (redactor.masked(title.unwrap_or(own_title)), redactor.masked(text))
            });
            Ok(Document { url, content })
        };
        pages.iter().map(AsRef::as_ref).enumerate().map(read).collect()
    }
}

/// The title and the main text, without menus, scripts and footers.
fn main_text(html: &str) -> Result<(String, String), String> {
    if nesting(html) > DEEPEST_NESTING {
        return Err(format!("is nested more than {DEEPEST_NESTING} deep; send its `text`"));
    }
    let config =
        Config { text_mode: TextMode::Formatted, max_elements_to_parse: MOST_ELEMENTS, ..Config::default() };
    match Readability::new(html, None, Some(config)).and_then(|mut page| page.parse()) {
        Ok(article) if !article.text_content.trim().is_empty() => {
            Ok((article.title, article.text_content.to_string()))
        }
        Err(ReadabilityError::TooManyElements(..)) => {
            Err(format!("has more than {MOST_ELEMENTS} elements; send its `text`"))
        }
        _ => Err("has no readable text".into()),
    }
}

/// Close enough without parsing: only elements that must be closed are counted.
fn nesting(html: &str) -> usize {
    const NEEDS_NO_END: &[&str] = &[
        "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr",
        "p", "li", "dd", "dt", "tr", "td", "th", "option", "path", "circle", "rect", "line", "polygon",
        "polyline", "stop", "use",
    ];
    let mut open: Vec<&str> = Vec::new();
    for tag in html.split('<').skip(1) {
        let (closes, tag) = tag.strip_prefix('/').map_or((false, tag), |tag| (true, tag));
        let name =
            tag.split(|c: char| c.is_ascii_whitespace() || c == '>' || c == '/').next().unwrap_or_default();
        if closes {
            open.truncate(
                open.iter().rposition(|opened| opened.eq_ignore_ascii_case(name)).unwrap_or(open.len()),
            );
        } else if name.starts_with(|c: char| c.is_ascii_alphabetic())
            && !NEEDS_NO_END.iter().any(|bare| bare.eq_ignore_ascii_case(name))
        {
            // In a script, `<` is as often a comparison.
            let in_script = open.last().is_some_and(|last| last.eq_ignore_ascii_case("script"));
            open.extend((!in_script).then_some(name));
        }
        if open.len() > DEEPEST_NESTING {
            break;
        }
    }
    open.len()
}
