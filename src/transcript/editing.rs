//! Cache marks and signed thinking. A provider ties both to a message's position, so they must change when its
//! list is spliced.

use serde_json::{Value, value::RawValue};

use super::json::Object;

/// The `cache_control` of the first block that has one.
pub fn cache_mark(message: &RawValue) -> Option<Value> {
    const KEY: &str = "cache_control";
    let message = message.get().contains(KEY).then(|| Object::parse(message, "").ok())??;
    message.objects("content").ok()?.iter().find_map(|block| block.get(KEY).ok()?)
}

/// Takes the signed thinking out of the first `count` messages, and leaves all else byte for byte.
/// A message that has nothing else goes. Says whether there was any.
pub fn drop_thinking(messages: &mut Vec<Box<RawValue>>, count: usize) -> bool {
    let mut indices = 0..;
    let mut had_any = false;
    messages.retain_mut(|message| {
        let is_early = indices.next().is_some_and(|at| at < count);
        let Some(rest) = is_early.then(|| without_thinking(message)).flatten() else { return true };
        had_any = true;
        rest.map(|rest| *message = rest).is_some()
    });
    had_any
}

/// The message without its thinking. `None` if it has no thinking, and `Some(None)` if it has nothing else.
fn without_thinking(message: &RawValue) -> Option<Option<Box<RawValue>>> {
    let is_thinking = |block: &&RawValue| {
        Object::parse(block, "").is_ok_and(|block| {
            matches!(block.hint("type").as_deref(), Some("thinking" | "redacted_thinking"))
                || block.has("reasoningContent")
        })
    };
    let content = Object::parse(message, "").ok()?.raw("content")?;
    let blocks: Vec<&RawValue> = serde_json::from_str(content.get()).ok()?;
    let (thinking, rest): (Vec<_>, Vec<_>) = blocks.into_iter().partition(is_thinking);
    thinking.first()?;
    let mut json = message.get().to_owned();
    let start = content.get().as_ptr().addr() - message.get().as_ptr().addr();
    json.replace_range(start..start + content.get().len(), &serde_json::to_string(&rest).ok()?);
    Some(RawValue::from_string(json).ok().filter(|_| !rest.is_empty()))
}
