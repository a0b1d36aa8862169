//! Reading JSON that other programs wrote: exact numbers, and errors that name the field.

use std::{borrow::Cow, fmt, sync::LazyLock};

use regex::Regex;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// Replaces escapes for half a surrogate pair or NUL with U+FFFD. Agents write both, serde_json
/// rejects the first and PostgreSQL the second.
pub fn replace_broken_escapes(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let half = r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}";
        let pair = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}";
        Regex::new(&format!(r"\\\\|{pair}|{half}|\\u0000")).expect("a valid pattern")
    });
    const REPLACEMENT: &str = r"\ufffd";
    let mut repaired = Cow::Borrowed(json);
    for broken in ESCAPE.find_iter(json).filter(|escape| escape.len() == REPLACEMENT.len()) {
        repaired.to_mut().replace_range(broken.range(), REPLACEMENT);
    }
    repaired
}

/// A string's own text, or any other value as one line of JSON.
pub fn to_text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| one_line(value.get()))
}

/// Valid JSON without its layout and `\u` escapes, so that equal values read, count and match
/// alike. Numbers keep their digits, which a trip through `Value` would round.
pub fn one_line(json: &str) -> String {
    static STRING_OR_LAYOUT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|[ \t\r\n]+"#).expect("a valid pattern"));
    let mut line = String::with_capacity(json.len());
    let mut copied = 0;
    for found in STRING_OR_LAYOUT.find_iter(json) {
        line.push_str(&json[copied..found.start()]);
        copied = found.end();
        let token = found.as_str();
        if token.contains(r"\u") || token.contains(r"\/") {
            let plain = serde_json::from_str::<String>(token).and_then(|text| serde_json::to_string(&text));
            line.push_str(plain.as_deref().unwrap_or(token));
        } else if token.starts_with('"') {
            line.push_str(token);
        }
    }
    line + &json[copied..]
}

/// One level of a JSON object, its values still unparsed. `null` counts as absent.
pub struct Object<'a> {
    fields: Vec<(Key<'a>, &'a RawValue)>,
    path: String,
}

impl<'a> Object<'a> {
    /// `path` is what errors call this object, such as `turns[3]`.
    pub fn parse(value: &'a RawValue, path: impl Into<String>) -> Result<Self> {
        let path = path.into();
        match serde_json::from_str::<RawFields>(value.get()) {
            Ok(RawFields(fields)) => Ok(Self { fields, path }),
            Err(_) => Err(Error::invalid(format!("`{path}` must be a JSON object"))),
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.fields.iter().map(|(key, value)| (&*key.0, *value)).filter(|(_, value)| value.get() != "null")
    }

    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.fields().filter(|(name, _)| *name == key).last().map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    /// The field as a `T`; an error that names the field if it is something else.
    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.raw(key) else { return Ok(None) };
        serde_json::from_str(value.get())
            .map_err(|error| Error::invalid(format!("`{}`: {}", self.path_of(key), reason(&error))))
    }

    /// The field if it is a string, for hints that another program's format may give another type. Anything
    /// else counts as absent.
    pub fn hint(&self, key: &str) -> Option<String> {
        self.get(key).ok().flatten()
    }

    /// The field as a `Value`, which is null if it is missing.
    pub fn value(&self, key: &str) -> serde_json::Value {
        self.get(key).ok().flatten().unwrap_or_default()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.raw(key).is_some_and(|value| value.get() == "true")
    }

    /// The first of `keys` that is present, as text.
    pub fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.raw(key)).map(to_text)
    }

    pub fn object(&self, key: &str) -> Result<Option<Object<'a>>> {
        self.raw(key).map(|value| Object::parse(value, self.path_of(key))).transpose()
    }

    /// The field as a list of objects; empty if it is absent.
    pub fn objects(&self, key: &str) -> Result<Vec<Object<'a>>> {
        let values: Vec<&RawValue> = self.get(key)?.unwrap_or_default();
        let path = self.path_of(key);
        values
            .into_iter()
            .enumerate()
            .map(|(at, value)| Object::parse(value, format!("{path}[{at}]")))
            .collect()
    }
}

/// Whether `json` has more than `max` values. It counts them without parsing.
pub fn has_more_values_than(json: &str, max: usize) -> bool {
    let mut in_string = false;
    let mut is_escaped = false;
    let starts_value = |byte: &u8| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.len() > max && json.bytes().filter(starts_value).nth(max).is_some()
}

/// serde's reason without the position, which counts from the fragment and would mislead, and
/// without most of a long value that it quotes.
pub fn reason(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    in_plain_words(&crate::text::head_and_tail(text.strip_suffix(&position).unwrap_or(&text), 400))
}

/// serde's message in JSON's terms. It names Rust's types, which mean nothing to a caller.
pub fn in_plain_words(message: &str) -> String {
    const WORDS: &[(&str, &str)] = &[
        (r"expected (?:usize|u64|u128)$", "expected a whole number, 0 or more"),
        (r"expected u32$", "expected a whole number from 0 to 4294967295"),
        (r"expected u16$", "expected a whole number from 0 to 65535"),
        (r"expected u8$", "expected a whole number from 0 to 255"),
        (r"expected i(?:size|\d+)$", "expected a whole number"),
        (r"expected f(?:32|64)$", "expected a number"),
        (r"expected a boolean$", "expected true or false"),
        (r"expected (?:a sequence|a tuple of size \d+|tuple (?:struct|variant) [\w: ]+)$", "expected a list"),
        (r"expected (?:a map|struct [\w: ]+|\w+ variant|(?:\w+ tagged )?enum \w+)$", "expected an object"),
        (r"expected (?:variant|field) identifier$", "expected a string"),
        (
            r"data did not match any variant of untagged enum \w+$",
            "it has none of the forms that are allowed",
        ),
        (r"invalid type: sequence,", "got a list,"),
        (r"invalid type: (?:map|(?:newtype|tuple|struct) variant),", "got an object,"),
        (r"invalid type: unit variant,", "got a string,"),
        (r"invalid type: unit value,", "got null,"),
        (r"invalid (?:type|value): (?:integer |floating point |boolean |string )?", "got "),
        (r"invalid length (\d+),", "got a list of $1,"),
        (r"unknown variant `", "unknown value `"),
    ];
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        WORDS.iter().map(|(pattern, _)| Regex::new(pattern).expect("a valid pattern")).collect()
    });
    let reword = |message: String, (pattern, (_, plain)): (&Regex, &(_, &str))| {
        pattern.replace(&message, *plain).into_owned()
    };
    PATTERNS.iter().zip(WORDS).fold(message.to_owned(), reword)
}

/// An object's key, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in order, with their values unparsed.
struct RawFields<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawFields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawFields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RawFields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_broken_escapes_are_replaced() {
        let json = r#""\ud83d\ude00 \ud83d \ude00 \u0000 \\ud83d \ud83d\ud83d\ude00""#;
        let text: String = serde_json::from_str(&replace_broken_escapes(json)).unwrap();
        assert_eq!(text, "😀 \u{fffd} \u{fffd} \u{fffd} \\ud83d \u{fffd}😀");
    }

    #[test]
    fn one_line_keeps_digits_and_spells_out_escapes() {
        let json =
            "{\n \"id\": 90071992547409931270001,\n \"price\": 1.10, \"city\": \"\\u6771\\u4eac, JP\" }";
        assert_eq!(one_line(json), r#"{"id":90071992547409931270001,"price":1.10,"city":"東京, JP"}"#);
    }
}
