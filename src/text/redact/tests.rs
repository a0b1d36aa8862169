use super::*;

fn masked(text: &str) -> String {
    Redactor::new(&[]).unwrap().masked(text)
}

#[test]
fn credentials_are_masked_and_their_surroundings_kept() {
    let filler = "a1B2c3D4".repeat(5);
    let cases = [
        (format!("key sk-proj-{filler}, ok"), "key [REDACTED], ok"),
        (format!(r"x\nghp_{filler}"), r"x\n[REDACTED]"),
        (format!("id=AKIA{}", "Q7".repeat(8)), "id=[REDACTED]"),
        (format!("Authorization: Bearer {filler}\nHost: a"), "Authorization: Bearer [REDACTED]\nHost: a"),
        (format!("eyJ{filler}.eyJ{filler}.{filler} expired"), "[REDACTED] expired"),
        (
            format!("-----BEGIN RSA PRIVATE KEY-----\n{filler}\n-----END RSA PRIVATE KEY-----\ndone"),
            "[REDACTED]\ndone",
        ),
        (format!("-----BEGIN PRIVATE KEY-----\n{filler}\n(output cut)"), "[REDACTED]\n(output cut)"),
        ("postgres://app:p@ss!w0rd@db:5432/x".into(), "postgres://app:[REDACTED]@db:5432/x"),
        ("DB_PASSWORD=swordfish make".into(), "DB_PASSWORD=[REDACTED] make"),
        ("password: hunter2".into(), "password: [REDACTED]"),
        (r#"{"password": "two wörds"}"#.into(), r#"{"password": "[REDACTED]"}"#),
        (r#"{\"api_key\":\"abcd1234efgh\"}"#.into(), r#"{\"api_key\":\"[REDACTED]\"}"#),
        ("AWS_SECRET_ACCESS_KEY=wJal/K7MD+bPx9 x".into(), "AWS_SECRET_ACCESS_KEY=[REDACTED] x"),
        ("mysql --password s3cr3t! db".into(), "mysql --password [REDACTED] db"),
    ];
    for (text, expected) in cases {
        assert_eq!(masked(&text), expected);
        assert_eq!(masked(expected), expected, "masking twice");
    }
}

#[test]
fn identifiers_code_and_prose_stay() {
    for text in [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, run 123e4567-e89b-12d3-a456-426614174000",
        "task-0123456789abcdefghijklmnop and max_tokens=40000000",
        "let token = lexer.next_token(); password: String, secret = os.environ[\"S\"]",
        "connect(password=args.password) with PASSWORD=$DB_PASSWORD",
        "Use bearer authentication at https://example.com:8443/a@b",
    ] {
        assert_eq!(masked(text), text);
    }
}

#[test]
fn an_operators_pattern_masks_its_group_or_all_of_it() {
    let redactor = Redactor::new(&[r"ACME-\d{6}".into(), r"pin (\d+)".into()]).unwrap();
    let mut text = "ACME-123456 with pin 4711".to_owned();
    assert_eq!(redactor.mask(&mut text), 2);
    assert_eq!(text, "[REDACTED] with pin [REDACTED]");
}
