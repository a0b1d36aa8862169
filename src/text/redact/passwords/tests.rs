//! Tests of the passwords that are found by their context.

use crate::text::redact::{MASK, Redactor, Secrets, credentials, find_by_form, plain, tests::assert_masks};

const SETTINGS: &[&str] = &[
    "password: «swordfish»",
    "Password: «Swordfish»",
    "db:\n  user: ann\n  password: «sunshine» # for now\n  port: 5432",
    "    12→  POSTGRES_PASSWORD: «postgres»\n    13→  POSTGRES_DB: shop",
    "+  MYSQL_ROOT_PASSWORD: «secret»",
    "- DB_PASS: «blue_monkey»",
    "password: «BlueMonkey»",
    "password: «changeme»",
    "password: «sommergrün»",
    "password: |\n  «swordfish»",
    "passphrase: «correct horse battery staple»",
    "user: ann\npass: «swordfish»",
    "pw: «hunter22»",
    "[client]\npassword = «swordfish»\nhost = db",
    "spring.datasource.password = «swordfish»",
    "export DB_PASSWORD=«blue_monkey»",
    "password: «abcd1;xyz»",
    "password: «@b(1cdef»",
    "{user: ann, password: «swordfish», port: 1}",
    "Log in with user: ann, password: «swordfish» and tell me",
    "Here is my password: «swordfish».",
    r#"{"user": "ann", "pass": "«swordfish»"}"#,
    r#"{"pwd": "«hunter22»", "password2": "«swordfish»"}"#,
    "mysql --password «swordfish» shop",
    "tool --db-password «swordfish» --verbose",
    r#"["tool", "--password", "«swordfish»"]"#,
    "ENV DB_PASSWORD «swordfish»",
    "echo 'ann:«swordfish»' | chpasswd",
    "Password:\n«Zx81kkqPw9»",
    "PASSWORD_ADMIN=«Zx81kkqPw9»",
    "requirepass «swordfish»",
];

const PROSE: &[&str] = &[
    "The password is «Zx81kkqPw9»",
    "The password is «Zx81kkqPw9», keep it safe.",
    "the password is «swordfish».",
    "My passphrase was «correct horse battery staple».",
    "my passphrase was \"«blue monkey dishwasher»\" last year",
    "The wifi password's «sunshine» if you need it",
    "The password for the staging database is «Tr0ub4dor&3».",
    "The password for ann@example.com is: «hunter2»",
    "Password for the admin account: «swordfish»",
    "Your new password is **«Zx81kkqPw9»**",
    "The root password is now `«swordfish»`.",
    "The password has been reset to “«swordfish»”.",
    "My passcode is «482913».",
    "The password, by the way, is «p@ss.word»",
    "The password is:\n```\n«MySecretPassword»\n```",
    "The API key is «a1b2c3d4e5f6g7h8».",
    "the pw is «Zx81kkqPw9»",
    "Please set the password to «swordfish» and restart.",
    "I changed my email password to «Zx81kkqPw9» yesterday",
    "Reset the password for ann to '«swordfish»'",
    "Log in as ann with password «swordfish».",
    "username ann, password «swordfish»",
    "Try password «Zx81kkqPw9» there",
    "Use «Zx81kkqPw9» as the password.",
    "«Zx81kkqPw9» is my admin password",
    "Das Passwort ist «Geheim123».",
    "数据库密码是«Abc12345»，请保存",
];

const CODE: &[&str] = &[
    r#"password: str = "«swordfish»""#,
    r#"password = b"«swordfish»""#,
    r#"password = """«swordfish»""""#,
    r#"config["password"] = "«swordfish»""#,
    r#"connect(host="db", user="ann", pwd="«swordfish»")"#,
    r#"os.getenv("DB_PASSWORD", "«swordfish»")"#,
    "user.set_password('«swordfish»')",
    "requests.get(url, auth=('ann', '«swordfish»'))",
    r#"keyring.set_password("shop", "ann", "«swordfish»")"#,
    "pw = '«swordfish»'",
    r#"password = "«abcd\"ef12»""#,
    "client.setApiKey('«a1b2c3d4e5f6g7h8»')",
    "changePassword('«hunter2»', '«swordfish»'); set_password('«swordfish»', 'sha256')",
    "smtp.login(user, '«swordfish»')",
    "bcrypt.hashpw(b'«swordfish»', salt)",
    "const password: string = '«two words»';",
    "const password = process.env.DB_PASSWORD || '«swordfish»';",
    "const dbPass = `«swordfish»`;",
    "if (password === '«swordfish»') {",
    "await page.fill('#password', '«swordfish»');",
    r#"var password string = "«swordfish»""#,
    r#"password := []byte("«swordfish»")"#,
    r#"req.SetBasicAuth("ann", "«swordfish»")"#,
    r#"source.setPassword("«swordfish»");"#,
    r#"builder.username("ann").password("«Zx81kkqPw9»").build()"#,
    r#"props.put("password", "«swordfish»");"#,
    r#"DriverManager.getConnection(url, "ann", "«swordfish»");"#,
    "String password =\n    \"«swordfish»\";",
    r#"const DB_PASSWORD: &'static str = "«swordfish»";"#,
    r#"Login { password: Some(String::from("«swordfish»")) }"#,
    r##"let password = r#"«swordfish»"#;"##,
    r#"env::var("DB_PASSWORD").unwrap_or_else(|_| "«swordfish»".into())"#,
    "define('DB_PASSWORD', '«swordfish»');",
    "$config['password'] = '«swordfish»';",
    "new PDO($dsn, 'ann', '«swordfish»');",
    r#"public string Password { get; set; } = "«swordfish»";"#,
    r#"var password = @"«swordfish»";"#,
    r#"new NetworkCredential("ann", "«swordfish»")"#,
    r#"char password[] = "«swordfish»";"#,
    r#"#define WIFI_PASSWORD "«swordfish»""#,
    "CREATE ROLE ann PASSWORD '«swordfish»';",
    "ALTER USER ann WITH PASSWORD '«swordfish»';",
    "CREATE LOGIN ann WITH PASSWORD = N'«swordfish»';",
    "CREATE USER ann IDENTIFIED BY «swordfish»;",
    r#"ALTER USER ann IDENTIFIED BY "«swordfish»";"#,
    "SET PASSWORD FOR 'ann'@'db' = PASSWORD('«swordfish»');",
];

const CONNECTIONS: &[&str] = &[
    "redis://:«swordfish»@cache:6379/0",
    "postgres://ann:«p@ss.w/rd»@db/shop",
    "mysql+pymysql://ann:«it's<odd>»@db/shop",
    "mongodb+srv://änn$1:«swordfish»@cluster.example.com/shop?appName=a@b",
    "amqp://ann:«1234#abc»@queue",
    "Driver={ODBC Driver 18};Server=db;Uid=ann;Pwd=«swordfish»;",
    "Pwd=«swordfish»;",
    "DSN=shop;UID=ann;PWD={«a;b}}c»};",
    "Server=db;User Id=ann;Password=«two words»;Encrypt=true",
    "Data Source=db; Password=«blue_monkey.x»",
    r#"connect("Server=db;Pwd=«a(b,c)1d»;")"#,
    "jdbc:mysql://db/shop?user=ann&password=«blue.monkey»",
    "jdbc:sqlserver://db;user=ann;password=«swordfish»;encrypt=true",
    "jdbc:oracle:thin:ann/«swordfish»@db:1521:shop",
    "sqlplus ann/«swordfish»@shop",
    "host=db user=ann password=«blue_monkey» dbname=shop",
    "host=db password='«two words»' dbname=shop",
    r#"sql.Open("mysql", "ann:«a:b@c»@tcp(db:3306)/shop")"#,
    "DSN=ann:«swordfish»@unix(/run/mysql.sock)/shop",
    "ann:«swordfish»@/shop",
    "ann:«swordfish»@db.example.com:5432/shop",
];

const NO_PASSWORDS: &[&str] = &[
    "password: String",
    "    password: str\n    new_password: SecretStr\n    old_password: Optional[str] = None",
    "pub password: Option<String>,\npassword: &'a str,\npassword?: string;",
    "password = request.password\npassword = hashed\npassword = userInput",
    "{ username: username, password: password, db_password: dbPassword }",
    "def save(self, phrase):\n    password = phrase\n    self.password = entropy",
    "let password = generated;\nconst password = await ask();",
    r#"password = os.environ["DB_PASSWORD"]; os.getenv("DB_PASSWORD", "")"#,
    "password: ${DB_PASSWORD}\npassword: {{ vault_password }}\npassword: <password>",
    "password: your_password_here\npassword: TODO\npassword: ********",
    "show_password: always\npassword: required\npassword: too short",
    "password: The password for the user.\npassword: must have eight characters",
    "Password:\nSorry, try again.",
    "--- PASS: TestLogin1 (0.00s)\npass: 12\nfirst_pass = layout\nbypass: cache1234\nPWD=/home/ann",
    "The password is required. The password is wrong. The password is stored in the vault.",
    "The password is case-sensitive, the password is optional, and the password was compromised.",
    "The password is too short. The password is 12 characters long. The password is base64-encoded.",
    "The password is in `config.yml`. The password is `DB_PASSWORD`. What the password is, nobody knows.",
    "If the password is lousy, say so. Send the password to support. Set the password to null.",
    "Log in with password authentication. Add username and password fields. 1Password is great.",
    "Use a token as the password. The second pass is O(n2).",
    "Use --password instead. The --password flag is gone.\n  --password string   The password",
    r#"read_password("database"); fields = ["password", "avatar"]"#,
    r#"errors.add("password", "is too short"); if kind == "password" or kind == "totp":"#,
    r#"print("Enter password " + name + " now"); <input type="password" name="login">"#,
    "fn derive(password: &[u8]) { --pass: #16a34a; } All files pass `markdownlint-cli2` now",
    "A row is identified by name. client.login(user, password)",
    "Server=db;Password={password};Uid=ann and host=db password=%s and ?user=ann&password=${PW}",
    "postgres://ann:${PW}@db, redis://cache:6379/0?client=a@b, node:20@sha256:1234abcd, git@example.com:22/a",
    r#"{"alias":"@/components"} mailto:ann@example.com npm:left-pad@1.3.0"#,
];

#[test]
fn a_plain_word_is_masked_where_it_is_set_as_a_password() {
    assert_masks(SETTINGS);
}

#[test]
fn a_password_stated_in_a_sentence_is_masked() {
    assert_masks(PROSE);
}

#[test]
fn a_password_set_in_code_is_masked() {
    assert_masks(CODE);
}

#[test]
fn a_password_in_a_connection_string_is_masked() {
    assert_masks(CONNECTIONS);
}

#[test]
fn code_and_prose_about_passwords_stay() {
    assert_masks(NO_PASSWORDS);
}

/// The cases above, joined at random and with characters put in, some of them as JSON.
fn mixed_texts(seed: u64) -> impl Iterator<Item = String> {
    let cases = [SETTINGS, PROSE, CODE, CONNECTIONS, NO_PASSWORDS].concat();
    let noise = ["\n", " ", ", ", ";", "\"", "'", "@", ":", "=", "/", "\\", "é", "\x1b[0m", MASK];
    let mut random = fastrand::Rng::with_seed(seed);
    (0..3000).map(move |_| {
        let mut text = String::new();
        for _ in 0..random.usize(1..4) {
            text += &cases[random.usize(..cases.len())].replace(['«', '»'], "");
            text += noise[random.usize(..4)];
        }
        for _ in 0..random.usize(..3) {
            let offset = text.floor_char_boundary(random.usize(..text.len()));
            text.insert_str(offset, noise[random.usize(..noise.len())]);
        }
        if random.bool() { serde_json::json!({"command": text}).to_string() } else { text }
    })
}

#[test]
fn an_operators_pattern_does_not_mask_the_mask() {
    let redactor = Redactor::new(&["[A-Z]{6,}".into()]).unwrap();
    assert_eq!(redactor.masked("ABCDEFG, password: swordfish"), "[REDACTED], password: [REDACTED]");
    assert_eq!(redactor.masked(MASK), MASK);
}

#[test]
fn masking_twice_changes_nothing() {
    let redactor = Redactor::new(&[]).unwrap();
    for text in mixed_texts(1) {
        let mut once = redactor.masked(&text);
        assert_eq!(redactor.mask(&mut once), 0, "{text:?}");
    }
}

/// A history that is sent again must match the turns that were stored under fewer rules.
#[test]
fn text_masked_by_the_first_stage_ends_up_as_the_raw_text_does() {
    let redactor = Redactor::new(&[]).unwrap();
    let rules = credentials::rules();
    for text in mixed_texts(2) {
        let stored = Secrets { ranges: find_by_form(&rules, &text, &plain::decode(&text)) }.masked(&text);
        assert_eq!(redactor.masked(stored), redactor.masked(&text), "{text:?}");
    }
}
