//! The source for web pages that a caller sends. The service never fetches a URL.

mod html;
#[cfg(test)]
mod tests;

use serde_json::value::RawValue;

use super::{
    Source,
    flat::{Content, Document},
    sources::json_bytes,
};
use crate::{
    error::{Error, Result},
    text::Redactor,
    transcript::json::Object,
};

const MAX_PAGES: usize = 100;

pub struct WebPages;

impl Source for WebPages {
    type Input = Vec<Box<RawValue>>;
    type Material = Vec<Document>;

    fn size(pages: &Self::Input) -> usize {
        // Finding the main text costs far more than reading it.
        json_bytes(pages) * 16
    }

    fn render(&self, pages: Self::Input, redactor: &Redactor) -> Result<Vec<Document>> {
        if pages.len() > MAX_PAGES {
            return Err(Error::invalid(format!(
                "`pages` has {} entries; send at most {MAX_PAGES}",
                pages.len()
            )));
        }
        let read = |(at, page): (usize, &RawValue)| {
            let page = Object::parse(page, format!("pages[{at}]"))?;
            let non_empty =
                |key| Ok::<_, Error>(page.get::<String>(key)?.filter(|text| !text.trim().is_empty()));
            let url = non_empty("url")?
                .ok_or_else(|| Error::invalid(format!("`{}` is missing", page.path_of("url"))))?;
            let title = non_empty("title")?;
            let text = non_empty("text")?;
            let html = non_empty("html")?;
            let content = match (text, html) {
                (Some(text), _) => Ok(Content { title: String::new(), text }),
                (None, Some(html)) => html::main_text(&html)
                    .map_err(|reason| Error::invalid(format!("`{}` {reason}", page.path_of("html")))),
                (None, None) => Err(Error::invalid(format!(
                    "`{}` has no `text` or `html`, and recap never fetches a URL",
                    page.path()
                ))),
            };
            let content = content.map(|own| Content {
                title: redactor.masked(title.unwrap_or(own.title)),
                text: redactor.masked(own.text),
            });
            Ok(Document { url, content })
        };
        pages.iter().map(AsRef::as_ref).enumerate().map(read).collect()
    }
}
