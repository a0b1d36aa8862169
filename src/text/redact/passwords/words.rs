//! Distinguishing a password from the words that programs and people write about one.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::redact::{
    MASK,
    rule::{ascii, unicode},
    value,
};

/// The words that variables, types and placeholders for a password are made of.
const CODE_WORDS: &str = "password passwords passwd passphrase passcode pass pwd pw secret secrets token key \
    hash digest salt cred creds credential credentials auth str string text char chars byte bytes buf buffer \
    int integer bool boolean number any unknown never void object option optional maybe type field input param \
    params arg args argument value val var variable data body config cfg conf settings opts options env \
    environment self this user username name email raw plain plaintext cleartext cipher ciphertext hashed \
    encrypted encoded decoded new old current next temp tmp result res req request response form prompt answer \
    line item entry candidate attempt guess expected actual other null nil none undefined nullptr true false \
    yes your here placeholder todo tbd fixme xxx redacted await yield lambda function func varchar zeroizing \
    callable struct stdin file path";

const FUNCTION_WORDS: &str = "a an the this that these those it its they them their there he she his her we \
    our you your my mine me i is are was were be been being has have had do does did can cannot could may might \
    must shall should will would not no nor and or but if then else so as at by for from in into of off on onto \
    out over to under up via with within without about above after before below between during what whatever \
    when where whether which while who why how all any both each either every few more most much neither only \
    other same some such too very also again already always still just now never often once here please instead \
    something anything nothing everything one unless until like per using";

/// Words that describe a password, rather than being one.
const DESCRIPTIONS: &str = "wrong right correct incorrect valid invalid good fine okay great better best worse \
    weak weaker strong stronger short shorter long longer large small simple easy hard complex common unique \
    random safe unsafe secure insecure private public clear empty blank missing absent present gone lost stolen \
    known forgotten hidden shown given taken chosen written rewritten overwritten broken seen sent kept held \
    read reset unset found made built left done ready stale fresh different equal match matches mismatch \
    required needed mandatory necessary expired stored saved used provided supplied entered specified set \
    accepted rejected denied failed failure error success changed updated removed omitted protected ignored \
    pending deprecated obsolete minimum maximum least length characters letters digits symbols ascii unicode \
    binary numeric alphanumeric lowercase uppercase enter forgot change update confirm verify check show hide \
    auto automatic manual prefer allow deny require flag flags switch parameter setting part enough \
    authentication authorization login manager policy protection validation verification recovery database \
    server account vault keychain keyring elsewhere somewhere inside unknown sensitive case prompts fields \
    pair combination works fails expires sets takes specifies requires contains column header attribute \
    property description problem issue reason cause today tomorrow yesterday \
    fake bogus dummy garbage junk expire traceback welcome sorry permission";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The words of `snake_case`, `camelCase` or `kebab-case`.
fn parts(value: &str) -> impl Iterator<Item = &str> {
    static PART: LazyLock<Regex> = LazyLock::new(|| ascii("[A-Z]?[a-z]+|[A-Z]+"));
    PART.find_iter(value).map(|part| part.as_str())
}

/// Whether a value is a variable, a type or a placeholder: `newPassword`, `SecretStr`, `your-password-here`.
pub(super) fn is_reference(value: &str) -> bool {
    // People choose `MySecretPassword`, and no program names a type so.
    !value.starts_with("My")
        && !value.starts_with("Super")
        && value.chars().all(|c| c.is_ascii_alphabetic() || "_.-&*$@:?!".contains(c))
        && parts(value).any(|part| is_in(CODE_WORDS, part))
}

/// Whether a value has digits or symbols, and is no version, file, address or algorithm.
pub(super) fn is_unmistakable(value: &str) -> bool {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let terms = [
            r"^(?i:sha|aes|rsa|utf|md|base|argon|pbkdf|rfc|cve|pkcs|iso|oauth|ntlmv|scram-sha|x|[ui])[-#]?[0-9]+[a-z]{0,2}(?:[-/_].*)?$",
            r"^v?[0-9]+(?:[.:/-][0-9]+)+$|^#[0-9]+$|^[0-9]+(?:-[a-z]+)+$|^[&*!@$]+[a-zA-Z_.]+$|^[a-zA-Z_-]+[=*]",
            r"^&[\[#]|&(?:quot|amp|lt|gt)|^\[\[|^0x[0-9a-fA-F]{1,4}$|<<|^HTTP/",
            r"^[a-zA-Z0-9_./-]+(?:@[a-z0-9.-]+\.(?:com|org|net|io)|\.[a-z]{2,4})(?::[0-9]+)*$|[(\[{<]$|->|=>|^[a-zA-Z_.]+[(\[<]|^[-+=/\\]",
        ];
        unicode(&terms.join("|"))
    });
    value::is_password(value) && !value.contains(MASK) && !TERM.is_match(value)
}

/// Whether a value is letters that are neither a name from code nor a remark: `swordfish`, `blue-monkey`.
pub(super) fn is_plain_password(value: &str) -> bool {
    value.starts_with(char::is_alphabetic)
        && value.chars().all(|c| c.is_alphabetic() && c <= 'ԯ' || "-_!".contains(c))
        && value::is_setting(value)
        && !is_reference(value)
        && !(value.is_ascii()
            && parts(value).all(|part| is_in(FUNCTION_WORDS, part) || is_in(DESCRIPTIONS, part)))
}

/// As [`is_plain_password`], in a sentence. No list has every adjective and participle, so their
/// endings count too.
pub(super) fn is_plain_password_in_prose(value: &str) -> bool {
    static ADJECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r"(?i)(?:[^e]ed|...ing|[^f]ly|[ai]ble|[st]ive|ous|ful|less|[cint]al|[^g]ent|[tcdv]ant|[tf]ic|[at][ro]y|[ts]ory|[st]ion|-only|-free|-safe)$|^(?i:non|un|re|self|one)-",
        )
    });
    is_plain_password(value) && !value.contains('_') && !ADJECTIVE.is_match(value)
}

/// Whether a value is a label or a message: `Enter your password`.
pub(super) fn is_sentence(value: &str) -> bool {
    value.ends_with(':') || parts(value).any(|word| is_in(FUNCTION_WORDS, word) || is_in(CODE_WORDS, word))
}

/// Whether a value is several words that make no sentence: `correct horse battery staple`.
pub(super) fn is_passphrase(value: &str) -> bool {
    let words = || value.split(' ');
    words().count() >= 3
        && !is_sentence(value)
        && words().filter(|word| !is_plain_password_in_prose(word)).count() * 3 <= words().count()
}

/// Whether a clause may end before `rest`. After "is stored" or "is plain" it would go on.
pub(super) fn ends_a_clause(rest: &str) -> bool {
    static END: LazyLock<Regex> = LazyLock::new(|| {
        unicode(
            r#"^(?:[ \t]*(?:$|[\r\n"`,;)}#|]|[.!?]+(?:$|[ \t\r\n"')]))|'(?:$|[^a-z])| +(?:[-–—(/]|[a-zA-Z_]+[:=]|(?:and|but|so|now|if|for|to|on|please|btw|thanks|then|because|which|by the way)\b))"#,
        )
    });
    END.is_match(rest)
}
