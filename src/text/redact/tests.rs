//! Tests of the redaction rules.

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

/// Asserts that each `«…»` is masked, and nothing else. The cases are also tried as a tool's JSON arguments,
/// and as JSON inside those.
#[track_caller]
pub(super) fn assert_masks(cases: &[&str]) {
    let redactor = Redactor::new(&[]).unwrap();
    let marked = Regex::new("«[^»]*»").unwrap();
    let in_json = |text: &str| serde_json::json!({"command": text, "timeout": "30s"}).to_string();
    let mut wrong = Vec::new();
    for case in cases {
        for case in [case.to_string(), in_json(case), in_json(&in_json(case))] {
            let expected = marked.replace_all(&case, MASK);
            let once = redactor.masked(case.replace(['«', '»'], ""));
            if once != expected || redactor.masked(&once) != once {
                wrong.push(format!("{case}\n  gave {once}\n  then {}", redactor.masked(&once)));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn colour_codes_hide_no_secret() {
    let key = format!("ghp_{}", "a1B2".repeat(9));
    for escape in ["\x1b", r"\u001b", r"\x1b", r"\033", r"\e", "^["] {
        let cases = [
            format!("␛[32m«{key}»␛[0m is valid"),
            format!("key␛[1;38;5;208m«{key}»"),
            format!("␛[01;31m␛[K«ghp_␛[m␛[K{}» found", &key[4..]),
            "␛[1mpassword␛[0m: ␛[32m«hunter2»␛[0m ok".into(),
            "␛[34mAPI_TOKEN␛(B␛[m=␛[33m«a1b2c3d4e5»␛[0m".into(),
            "Authorization: ␛[2mBearer␛[0m ␛[2m«a1b2c3d4e5»␛[0m".into(),
            "␛[32mok␛[0m 12 passed, ␛[1mtask-0123456789abcdefghijklmnop".into(),
        ];
        assert_masks(&cases.map(|case| case.replace('␛', escape)).each_ref().map(String::as_str));
    }
}

#[test]
fn a_secret_is_found_beside_its_name_in_markup_and_configuration() {
    assert_masks(&[
        "**Password:** «Tr0ub4dor&3», as agreed",
        "- **Password**: «swordfish»\n- **User**: ann",
        "__Password:__ «hunter2».",
        "**API key:** `«a1b2c3d4e5»`",
        "API key: «a1b2c3d4e5»",
        "`DB_PASSWORD`: `«swordfish»` for now",
        "password: `«hunter2»`",
        "| Password | «swordfish» |",
        "| db | `API_TOKEN` | `«a1b2c3d4e5»` | rotated |",
        "| User | Password | Role |\n|---|---|---|\n| ann | «hunter2» | admin1 |\n| bob | «s3cr3t!» | none |",
        "<password>«swordfish»</password>",
        "<db:Password type=\"plain\">\n  «hunter2»\n</db:Password>",
        "<apiKey><![CDATA[«a1b2c3d4e5»]]></apiKey>",
        "<add key=\"DbPassword\" value=\"«two words»\" />",
        "<input type=\"password\" id=\"pw\" value=\"«hunter2»\">",
        "<property name=\"password\">«hunter2»</property>",
        "<name>db.password</name>\n<value>«swordfish»</value>",
        "<tr><td>Password</td><td class=\"x\">«hunter2»</td></tr>",
        "<b>Password:</b> «hunter2»<br>",
        "- name: DB_PASSWORD\n  value: «swordfish»\n- name: PORT\n  value: \"54321\"",
        "    12→- name: API_TOKEN\n    13→  value: '«abcdefghij»'",
        "- value: «swordfish»\n  name: DB_PASSWORD",
        r#"[{"name": "DB_PASSWORD", "value": "«swordfish»"}, {"name": "HOST", "value": "db01.internal"}]"#,
        "ParameterKey=DbPassword,ParameterValue=«hunter2»",
    ]);
}

#[test]
fn the_word_for_password_is_known_in_other_languages() {
    assert_masks(&[
        "Passwort: «Geheim123»",
        "Mot de passe : «s3cr3t!»",
        "CONTRASEÑA=«secreto»",
        r#"{"senha": "«segredo»"}"#,
        "**Пароль:** «секрет123»",
        "数据库密码：«Abc12345»，请保存",
        "パスワード：«swordfish»",
        "비밀번호: «hunter2»",
        "password：«hunter2»",
    ]);
    assert_eq!(masked(r#"{"\u5bc6\u7801": "Abc12345"}"#), r#"{"\u5bc6\u7801": "[REDACTED]"}"#);
}

#[test]
fn a_secret_is_found_among_a_commands_arguments() {
    assert_masks(&[
        "mysql -u root -p«swordfish» shop",
        "docker exec db mysqldump -uroot \\\n  -p'«two; words»' shop && mkdir -pv out",
        r#"["mysql", "-p«hunter2»"]"#,
        "curl -s 'https://a.example/?a=1&b=2' -u ann:«swordfish»",
        "curl --user \"ann:«two words»\" -su bob:«x1» --proxy-user=eve:«hunter2» x",
        r#"["curl", "-u", "ann:«hunter2»"]"#,
        "sshpass -p «swordfish» ssh -p 2222 host",
        "docker login -u ann -p «swordfish» registry.example",
        "redis-cli -h db -a «swordfish» ping",
        "mongosh -u ann -p \"«hunter2»\"",
        "sqlcmd -S db -U sa -P «Str0ng!»",
        "smbclient //host/share -U ann%«hunter2»",
        "openssl rsa -passin pass:«hunter2» -in key.pem",
        "htpasswd -cb users ann «swordfish»",
        "keytool -list -storepass «hunter2»",
        "tool --db-password '«two words»' --client-secret «a1b2c3d4e5»",
        "aws configure set aws_secret_access_key «wJal/K7MD+bPx9»",
        "CREATE USER ann IDENTIFIED BY '«swordfish»';",
        "machine example.com login ann password «swordfish»",
    ]);
}

#[test]
fn a_secret_is_found_in_cookies_and_addresses() {
    assert_masks(&[
        "Cookie: theme=dark; sessionid=«abc123»; _x=«a1b2c3d4e5==»\nHost: a",
        "set-cookie: id=«a1b2c3d4»; Expires=Wed, 21 Oct 2026 07:28:00 GMT; Domain=shop1.example.com; HttpOnly",
        r#"{"Cookie": "sid=«abc123»", "Accept": "a=b1c2d3e4f5"}"#,
        "curl -H 'Cookie: auth=«abc123»' https://a.example/?page=a1b2c3d4e5",
        "curl -s -b 'lang=en; session=«abc123»' x",
        "postgres://app:«ab/c#d?e»@db:5432/x",
        "amqp://app:«/p@ss/w0rd»@queue",
        "smtp://ann@example.com:«hunter2»@mail.example.com",
        "git+https://ann:«a/b+c»@git.example/shop.git@main",
        "app:«hunter2»@tcp(db:3306)/shop",
    ]);
}

#[test]
fn text_that_only_resembles_a_secrets_context_stays() {
    assert_masks(&[
        "mkdir -p out && docker run -p 80:80 -u 1000:1000 app; git push -u origin a:b",
        "docker run --name mysql -p3306:3306 mysql; docker run --name mongo -p 27017 mongo",
        "mysql -u root -p shop; mysql -p\"$PASS\" -P3306; find /var/lib/mysql -print; mysql -p",
        "curl -u ann:$TOKEN x -b cookies.txt | sort -u a:b; sshpass -e ssh -p 22 host",
        "docker login -u ann --password-stdin; tool --db-password PASSWORD --pass through",
        "**Password:** at least eight characters\n**Password:** required\n**Token:** expires hourly",
        "**Password**: 8-64 characters, and `password`: `user.password` or `token`: `next_token`",
        "| Name | Password | Role |\n|---|---|---|\n| password | string | The user's |\n| token | 1500 | x |",
        "<label for=\"password\">Password</label> <password>${DB_PASSWORD}</password> login <token> <url>",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n- name: MAX_TOKENS\n  value: \"40000000\"",
        "- name: HOST\n  value: database\n- name: DB_PASSWORD\n  value: $(FROM_VAULT)",
        "Passwort: mindestens acht Zeichen. 密码：至少八个字符。Contraseña: obligatoria",
        "http://localhost:3000/@scope/pkg@1.2.0 and http://host:${PORT}/users/ann@example.com",
        "Cookie: name=value, or `Cookie: session=${id}`. A cookie: small, sweet",
    ]);
}
