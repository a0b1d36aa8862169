//! Turning transcribed speech into readable text. Written text passes through unchanged.

const HESITATIONS: [&str; 12] =
    ["uh", "um", "uhm", "erm", "hmm", "mm-hmm", "uh-huh", "mhm", "ah", "eh", "umm", "uhh"];
const NOISES: [&str; 8] =
    ["laugh", "laughter", "inaudible", "crosstalk", "pause", "cough", "vocalsound", "disfmarker"];
const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];
const OPENERS: [&str; 25] = [
    "also",
    "additionally",
    "however",
    "unfortunately",
    "alternatively",
    "basically",
    "okay",
    "ok",
    "yeah",
    "yes",
    "yep",
    "well",
    "oh",
    "right",
    "alright",
    "great",
    "perfect",
    "sure",
    "wow",
    "hi",
    "hey",
    "hello",
    "thanks",
    "actually",
    "anyway",
];

/// One line without hesitations, stutters, annotations and a tokenizer's spaces.
pub(super) fn mend(line: &str) -> String {
    let is_transcript = !line.contains('`')
        && (line.contains(" , ") || line.contains(" . ") || line.ends_with(" .") || line.ends_with(" ?"));
    let mut words: Vec<&str> = Vec::new();
    let mut after_gap = false;
    for word in line.split_whitespace() {
        let follows_mark = words.last().is_none_or(|last| is_mark(last));
        let repeats_comma = word == "," && (after_gap || follows_mark) || word == "." && follows_mark;
        if word == ","
            && let [.., ",", "you", "know"] | [.., ",", "I", "mean"] = words[..]
        {
            words.truncate(words.len() - 3);
            continue;
        }
        after_gap = is_noise(word, is_transcript);
        if after_gap && words.last() == Some(&",") {
            words.pop();
        }
        if !after_gap && !repeats_comma {
            words.push(word);
            drop_stutter(&mut words, is_transcript);
        }
    }
    let mut mended = String::with_capacity(line.len());
    for word in words {
        let attaches = CLITICS.contains(&word) || is_transcript && is_mark(word);
        if !attaches && !mended.is_empty() {
            mended.push(' ');
        }
        if is_transcript && is_spelled_out(word) {
            mended.extend(word.chars().filter(|c| *c != '_'));
        } else {
            mended.push_str(word);
        }
    }
    if is_transcript { mended.replace(" - ", "-") } else { mended }
}

/// The sentence without the "Okay, so" or "I'm sorry, but" that it opens with.
pub(super) fn without_opener(mut sentence: &str) -> &str {
    let apologises =
        ["I'm sorry", "I’m sorry", "I'm really sorry", "I am sorry", "Sorry", "I apologi", "I understand"]
            .iter()
            .any(|lead| sentence.starts_with(lead));
    // What follows an apology is often the refusal.
    if apologises && let Some((_, rest)) = sentence.split_once(", but ") {
        sentence = rest;
    }
    while let Some((first, rest)) = sentence.split_once(' ') {
        if let Some(rest) =
            ["I mean, ", "You know, ", "Of course, ", "Thank you, ", "In fact, ", "Of course "]
                .iter()
                .find_map(|filler| sentence.strip_prefix(filler))
        {
            sentence = rest;
            continue;
        }
        let word = first.trim_end_matches([',', '!']);
        let is_any = |list: &[&str]| list.iter().any(|known| word.eq_ignore_ascii_case(known));
        let is_link = is_any(&["so", "and", "but", "okay", "yeah", "oh", "well"])
            && !["far", "done", "known"].iter().any(|next| rest.starts_with(next));
        if !(is_link || word.len() < first.len() && is_any(&OPENERS)) {
            break;
        }
        sentence = rest;
    }
    sentence
}

fn is_mark(word: &str) -> bool {
    matches!(word, "," | "." | "?" | "!" | ";" | ":")
}

fn is_noise(word: &str, is_transcript: bool) -> bool {
    if let Some(note) = word.strip_prefix(['{', '[']).and_then(|rest| rest.strip_suffix(['}', ']'])) {
        let is_word = !note.is_empty() && note.bytes().all(|byte| byte.is_ascii_lowercase());
        return NOISES.contains(&note) || is_transcript && is_word && word.starts_with('{');
    }
    let bare = word.trim_end_matches(',');
    let is_any = |list: &[&str]| list.iter().any(|known| bare.eq_ignore_ascii_case(known));
    // Outside transcripts only the comma tells a hesitation from the German or Portuguese "um".
    let is_acronym = bare.len() > 1 && bare.bytes().all(|byte| byte.is_ascii_uppercase());
    is_any(&HESITATIONS) && !is_acronym && (is_transcript || bare.len() < word.len() || is_any(&["uh"]))
}

/// Transcribers write an acronym that is spoken letter by letter as `L_E_D_`.
fn is_spelled_out(word: &str) -> bool {
    let letters = word.strip_suffix('s').unwrap_or(word).as_bytes();
    letters.len() >= 4 && letters.chunks(2).all(|pair| matches!(pair, [b'A'..=b'Z', b'_']))
}

/// Drops the first of two equal runs of words at the end, or a word that was broken off.
fn drop_stutter(words: &mut Vec<&str>, is_transcript: bool) {
    let is_spoken = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'\'');
    if let [.., before, last] = words[..]
        && !is_transcript
    {
        if before == last && matches!(last, "I" | "the" | "we" | "to" | "and") {
            words.pop();
        }
        return;
    }
    for run in 1..=3 {
        for comma in 0..=1 {
            let Some(start) = words.len().checked_sub(2 * run + comma) else { continue };
            let (first, second) = (&words[start..start + run], &words[words.len() - run..]);
            let same = first.iter().zip(second).all(|(a, b)| a.eq_ignore_ascii_case(b) && is_spoken(a));
            if same && (comma == 0 || words[start + run] == ",") {
                return words.truncate(start + run);
            }
        }
    }
    if let [.., before, last] = words[..]
        && before.len() <= 2
        && before.bytes().all(|byte| byte.is_ascii_lowercase())
        && (before.len() == 1 || !before.contains(['a', 'e', 'i', 'o', 'u', 'y']))
        && !matches!(before, "a" | "i")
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
        assert_eq!(mend(spoken), "we don't need the big LED, do we?");
    }

    #[test]
    fn written_text_is_left_alone() {
        for line in ["Run `git add .` in {root} with MAX_N_ set", "Wir treffen uns um acht.", "a 5 mm gap"] {
            assert_eq!(mend(line), line);
        }
    }

    #[test]
    fn openers_go_but_words_that_only_look_like_them_stay() {
        assert_eq!(without_opener("Okay, so the lid is loose."), "the lid is loose.");
        assert_eq!(without_opener("Right clicks do nothing."), "Right clicks do nothing.");
    }
}
