//! Turning transcribed speech into readable text. Written text passes through unchanged.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::pattern;

const HESITATION: &str = "[Uu]hh?|[Uu]h?mm?|[Ee]rm|[Hh]mm|[Mm]m-hmm|[Uu]h-huh|[Mm]hm|[AaEe]h";
const NOISE: &str = "laugh|laughter|inaudible|crosstalk|pause|cough|vocalsound|disfmarker";

/// One line without hesitations, stutters, annotations and a tokenizer's spaces.
pub(super) fn clean_up(line: &str) -> String {
    static SPOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r"(?:(?:^| )(?:, )?(?:(?:{HESITATION})\b|\{{[a-z]+\}}))+(?: ?,)*| , (?:you know|I mean) ,"
        ))
    });
    // Outside transcripts only the comma tells a hesitation from the German or Portuguese "um".
    static WRITTEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"(?:^| )(?:(?:{HESITATION}),|[\[{{](?:{NOISE})[\]}}])")));
    static LOOSE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?: [,.])* ([,.?!;:]|n't|'[a-z]{1,2}\b)| (-) "));
    let is_transcript = !line.contains('`')
        && ([" , ", " . ", " 's ", " n't "].iter().any(|sign| line.contains(sign))
            || line.ends_with(" .")
            || line.ends_with(" ?"));
    let line = if is_transcript { &SPOKEN } else { &WRITTEN }.replace_all(line, "");
    let mut words = Vec::new();
    for word in line.split_whitespace() {
        words.push(word);
        if is_transcript {
            drop_stutter(&mut words);
        }
    }
    if !is_transcript {
        return words.join(" ");
    }
    // An acronym that is spoken letter by letter is written `L_E_D_`.
    let is_spelled_out = |word: &str| word.len() > 3 && word.split('_').all(|letter| letter.len() < 2);
    let words = words.into_iter().map(|word| word.replace('_', if is_spelled_out(word) { "" } else { "_" }));
    LOOSE.replace_all(&words.collect::<Vec<_>>().join(" "), "$1$2").into_owned()
}

/// The sentence without the "Okay, so" or "I'm sorry, but" that it opens with.
pub(super) fn without_opener(sentence: &str) -> &str {
    static OPENER: LazyLock<Regex> = LazyLock::new(|| {
        // What follows an apology is often the refusal.
        let apology = "(?:I(?:['’]m| am) (?:really )?sorry|Sorry|I apologi|I understand).*?, but ";
        let before_comma = "also|additionally|however|unfortunately|alternatively|basically|ok|yes|yep|right|\
            alright|great|perfect|sure|wow|hi|hey|hello|thanks|actually|anyway|I mean|you know|thank you|in fact";
        let link = "so|and|but|okay|yeah|oh|well|of course";
        pattern(&format!("^(?:{apology})?(?i-u:(?:{before_comma})[,!]+ |(?:{link})[,!]* )*"))
    });
    let rest = &sentence[OPENER.find(sentence).map_or(0, |opener| opener.end())..];
    // "So far" and "well done" only look like openers.
    if ["far ", "far,", "done", "known"].iter().any(|next| rest.starts_with(next)) { sentence } else { rest }
}

/// Drops the second of two equal runs of words at the end, or a word that was broken off.
fn drop_stutter(words: &mut Vec<&str>) {
    let is_spoken = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'\'');
    for (run, comma) in (1..=3).flat_map(|run| [(run, 0), (run, 1)]) {
        let Some(start) = words.len().checked_sub(2 * run + comma) else { continue };
        let (first, second) = (&words[start..start + run], &words[words.len() - run..]);
        let same = first.iter().zip(second).all(|(a, b)| a.eq_ignore_ascii_case(b) && is_spoken(a));
        if same && (comma == 0 || words[start + run] == ",") {
            return words.truncate(start + run);
        }
    }
    if let [.., before, last] = words[..]
        && before.len() <= 2
        && before.bytes().all(|byte| byte.is_ascii_lowercase() && !b"aeiouy".contains(&byte))
        && last.starts_with(before)
    {
        words.remove(words.len() - 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transcribed_speech_becomes_readable() {
        let spoken = "Um , we we do n't {gap} need the , uh , the b big L_E_D_ , do we ?";
        assert_eq!(clean_up(spoken), "we don't need the big LED, do we?");
    }

    #[test]
    fn written_text_is_left_alone() {
        for line in ["Run `git add .` in {root} with MAX_N_ set", "Wir treffen uns um acht.", "a 5 mm gap"] {
            assert_eq!(clean_up(line), line);
        }
    }

    #[test]
    fn openers_go_but_words_that_only_look_like_them_stay() {
        assert_eq!(without_opener("Okay, so the lid is loose."), "the lid is loose.");
        assert_eq!(without_opener("Right clicks do nothing."), "Right clicks do nothing.");
    }
}
