use super::html::main_text;

#[test]
fn a_page_that_is_too_costly_to_parse_is_refused_with_the_cause() {
    let attributes = |count| (0..count).map(|n| format!(" a{n}='>'")).collect::<String>();
    let costly = [
        (
            "<div>".repeat(500) + &"<p>Text.</p>".repeat(15_000),
            "has too many elements for how deeply they are nested",
        ),
        (
            "<div>".repeat(500) + &"word ".repeat(600_000),
            "has too many elements for how deeply they are nested",
        ),
        ("<div title='</div>'>".repeat(1000), "is nested more than 512 deep"),
        ("<li><dd>".repeat(1000), "is nested more than 512 deep"),
        (format!("<p{}>Text.</p>", attributes(100_000)), "has an element with more than 500 attributes"),
        (
            format!("<script>1</script><p>Text.</p{}>", attributes(501)),
            "has an element with more than 500 attributes",
        ),
        ((0..501).map(|n| format!("<body a{n}>")).collect(), "has an element with more than 500 attributes"),
    ];
    for (html, cause) in costly {
        assert_eq!(main_text(&html).err(), Some(format!("{cause}; send its `text`")));
    }
}
