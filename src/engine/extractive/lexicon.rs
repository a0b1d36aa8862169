//! Stop words and everyday words: which words can name a subject.
//!
//! A short conversation is too small to show by counting that "need" is common and "visa" is not,
//! so everyday English is listed here. Other languages get their stop words.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use stop_words::Language;

use super::cues::is_filler_word;
use crate::text::terms::analyse;

/// How much a word says about a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Grammar, small talk, and everyday adjectives and adverbs.
    Empty,
    /// An everyday verb. After "the" it is a vague noun.
    Verb,
    /// A noun that says little until another word joins it: "number", but "flight number".
    Vague,
    Specific,
}

const VERBS: &str = "accept add agree allow appear apply appreciate ask assist assume avoid became become began begin \
    believe bought bring brought buy call came care catch cause change check choose chose come complete confirm consider \
    contain cover create decide depend describe discuss enjoy ensure exist expect explain fail feel felt figure find \
    finish fit fix focus follow forget forgot found gave give given goes gone gotten grab grew grow handle happen hate hear \
    heard held help hold hope imagine implement improve include inspire involve keep kept knew known lead learn leave \
    left listen live look lose lost love made make matter meant meet mention met mind miss move need notice offer pass \
    pay pick play prefer provide put ran reach read realize receive recommend remain remember remind remove require \
    run said saw seem seen send sent set share show shown sit solve sound speak spend spent stand start stay stick stop \
    suggest suppose take taken talk taught tell tend thought throw told took try turn understand update use verify \
    wait want watch went wish wonder work worry write written wrote";

const MODIFIERS: &str = "able across ago almost alone along already although always among another anybody anymore \
    anyone anything anywhere around available away awful back bad beautiful behind besides best better beyond big \
    bigger biggest cannot certain clear close cute current different difficult due earlier easier easy eight either \
    else enough entire especially even ever every everybody everyone everything everywhere exact excited extra \
    fantastic far favorite favourite first five forward four free full fun funny gotta half happy hard high higher \
    however huge hundred important incredible inside instead interesting large last late later least less likely little \
    long longer low lower main many may might must near necessary neither never new next nine nobody none nothing \
    often old one others otherwise outside overall particular per perhaps plus possible proud quick rather ready real \
    recent second seven several shall short similar simple since six small somebody somehow someone sometimes somewhat \
    somewhere soon special specific still super ten third though thousand three thus today together tomorrow tonight \
    tough toward towards true twenty twice two unless upon useful usual various via whenever whereas whether whole \
    within without wonderful worse worth wrong yesterday yet zero mr mrs ms dr etc dunno cuz eleven twelve fifteen thirty forty fifty actual basic \
    latest potential relevant additional previous general fair exciting smaller larger faster slower newer cheaper louder weird strange strangest normal fully";

const NOUNS: &str = "account address agenda meeting presentation slide amount answer approach area aspect assistance bit case chance choice code couple \
    date day detail difference end error example experience fact file folk friend guy hand hour id idea info \
    information issue item job level life line list method minute moment month name night note number option part \
    people percent person photo pic picture piece place plan point problem process question reason request \
    result sec side situation stage status step summary support system task term time top total type user value version way \
    week weekend word world year";

const LANGUAGES: [Language; 14] = {
    use Language::*;
    [
        Arabic, Danish, Dutch, Finnish, French, German, Greek, Indonesian, Italian, Portuguese, Russian,
        Spanish, Swedish, Turkish,
    ]
};

/// Chinese characters that are grammar, and so part the words around them.
const GRAMMAR_GLYPHS: &str = "的了是在我你您他她它们这那吗呢吧啊和与或也都就还把被给让请很有没不么什怎个到去";

/// Classifies words, given the languages and speakers of one conversation.
#[derive(Default)]
pub(super) struct Lexicon {
    /// Stop words of the other languages in use, and the speakers' names.
    ignored: FxHashSet<String>,
    pub is_english: bool,
}

impl Lexicon {
    pub fn new<'a>(sample: impl Iterator<Item = &'a str>, speakers: impl Iterator<Item = &'a str>) -> Self {
        static STOP_WORDS: LazyLock<[FxHashSet<&str>; LANGUAGES.len()]> =
            LazyLock::new(|| LANGUAGES.map(|language| stop_words::get(language).iter().copied().collect()));
        let words = sample.flat_map(|text| text.split(|c: char| !c.is_alphabetic()).take(100));
        let words: Vec<_> =
            words.filter(|word| !word.is_empty()).take(2_000).map(str::to_lowercase).collect();
        let (english, others): (Vec<_>, Vec<_>) = words.iter().partition(|word| is_filler_word(word));
        let mut ignored: FxHashSet<_> = speakers.map(str::to_lowercase).collect();
        let mut is_english = english.len() * 6 >= words.len();
        for list in STOP_WORDS.iter() {
            let hits = others.iter().filter(|word| list.contains(word.as_str())).count();
            if hits > 1 && hits * 12 > words.len() {
                ignored.extend(list.iter().map(|word| word.to_string()));
                is_english &= english.len() > hits;
            }
        }
        Self { ignored, is_english }
    }

    pub fn class(&self, lower_case: &str, stem: &str) -> Class {
        static EVERYDAY: LazyLock<FxHashMap<String, Class>> = LazyLock::new(|| {
            let mut classes = FxHashMap::default();
            for (list, class) in [(VERBS, Class::Verb), (NOUNS, Class::Vague)] {
                analyse(list, |term| {
                    classes.insert(term.text.to_owned(), class);
                });
            }
            classes
        });

        let is_adverb =
            ["ally", "ely", "tly", "sly", "lly", "gly", "rly", "dly", "kly", "ably", "ily", "nly"]
                .iter()
                .any(|ending| lower_case.len() > 5 && lower_case.ends_with(ending))
                && !["family", "assembly"].contains(&lower_case);
        let is_empty =
            is_filler_word(lower_case) || is_modifier(lower_case) || self.ignored.contains(lower_case);
        if is_empty || is_adverb || lower_case.len() < 2 {
            return Class::Empty;
        }
        let unlisted = if is_filler_word(stem) { Class::Verb } else { Class::Specific };
        EVERYDAY.get(stem).copied().unwrap_or(unlisted)
    }
}

/// Whether a word is an everyday adjective or adverb. It goes by spelling, not by stem: "important" is one, but
/// "import" is not.
pub(super) fn is_modifier(lower_case: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| MODIFIERS.split_whitespace().collect());
    WORDS.contains(lower_case)
}

/// Whether a Chinese or Japanese character is grammar. Hiragana spells the grammar of Japanese.
pub(super) fn is_grammar_glyph(glyph: char) -> bool {
    ('\u{3041}'..='\u{309F}').contains(&glyph) || GRAMMAR_GLYPHS.contains(glyph)
}
