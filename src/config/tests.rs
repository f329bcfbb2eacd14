use proptest::prelude::*;

use super::*;

const EXAMPLE: &str = include_str!("../../fleetgate.example.toml");
const AWS: &str = "[clouds.prod]\nprovider = \"aws\"\n";

fn parse(text: &str) -> Result<String, String> {
    Settings::parse(text, "f.toml").map(|settings| format!("{settings:?}")).map_err(|error| format!("{error:#}"))
}

#[test]
fn each_mistake_is_reported_with_its_line_and_its_fix() {
    for (lines, line, names) in [
        ("regoin = \"us-east-1\"", 3, "did you mean `region`"),
        ("cache = { tll = \"1s\" }", 3, "did you mean `ttl`"),
        ("listen = \"127.0.0.1:1\"", 3, "unknown field `listen`"),
        ("timeout = 15", 3, "such as \"30s\""),
        ("timeout = \"soon\"", 3, "clouds.prod.timeout"),
        ("timeout = \"9999years\"", 3, "longer than a year"),
        ("endpoint = \"localhost:5000\"", 3, "http://"),
        ("region = \"US East\"", 3, "us-east-1"),
        ("\n[clouds.prod.batch]\nmax_items = 0", 5, "from 1 to 1000"),
        ("batch = { idle = \"2s\" }", 3, "`max_wait`"),
        ("budget = { rate = nan }", 3, "calls a second"),
        ("compartment_id = \"x\"", 3, "provider = \"oci\""),
        ("ec2_actions = [\"TerminateInstances\"]", 3, "not a read"),
        ("ec2_actions = [\"Run*\"]", 3, "not a read"),
        ("proxy = { hosts = [] }", 3, "name a host"),
        ("proxy = { hosts = [\"*.example.test\"] }", 3, "not a host name"),
        ("node_groups = [\n{ id = \"a\" },\n{ id = \"a\" }]", 5, "listed twice"),
        ("node_groups = [{ id = \"a\", min_size = 2, max_size = 1 }]", 3, "`max_size`"),
        ("[clouds.\"a b\"]\nprovider = \"aws\"", 3, "letters, digits"),
        ("[clouds.b]\nprovider = \"AWS\"", 4, "did you mean `aws`"),
        ("[clouds.b]\nprovider = \"tencent\"", 3, "`region`"),
        ("[clients.ci]\nrole = \"read\"", 3, "`token_env`"),
        ("[clients.ci]\ntoken_env = \"T\"\nclouds = [\"dev\"]", 5, "those are: prod"),
        ("region = us-east-1", 3, "quoted"),
    ] {
        let error = parse(&format!("{AWS}{lines}")).unwrap_err();
        assert!(error.starts_with(&format!("f.toml, line {line}: ")) && error.contains(names), "{lines}: {error}");
    }
    assert!(parse("").unwrap_err().contains("[clouds.prod]"));
}

#[test]
fn the_example_is_valid_with_every_line_switched_on_and_shows_the_true_defaults() {
    let switched_on: String =
        EXAMPLE.lines().flat_map(|line| [line.strip_prefix("#> ").unwrap_or(line), "\n"]).collect();
    assert_eq!(Settings::parse(&switched_on, "example").unwrap().clouds.len(), 3);
    assert_eq!(parse(EXAMPLE), parse(&format!("{AWS}region = \"us-east-1\"")));
}

#[test]
fn a_client_is_limited_by_tags_or_by_ids_but_not_by_both_or_by_nothing() {
    let client = |lines: &str| format!("{AWS}[clients.ci]\ntoken_env = \"T\"\n{lines}");
    let groups = |lines| Settings::parse(&client(lines), "f.toml").unwrap().clients["ci"].groups();
    assert_eq!(groups(""), GroupSelector::All);
    assert_eq!(groups("node_groups = [\" a \", \"b\"]"), GroupSelector::Ids(["a".into(), "b".into()].into()));
    assert_eq!(groups("tags = { \"a/b \" = \" *\" }"), GroupSelector::Tags([("a/b".into(), "*".into())].into()));
    for (lines, line, names) in [
        ("tags = {}", 5, "this is empty"),
        ("node_groups = []", 5, "this is empty"),
        ("tags = { a = \"b\" }\nnode_groups = [\"a\"]", 6, "not both"),
        ("node_groups = [{ id = \"a\" }]", 5, "string"),
        ("node_group = [\"a\"]", 5, "did you mean `node_groups`"),
    ] {
        let error = parse(&client(lines)).unwrap_err();
        assert!(error.starts_with(&format!("f.toml, line {line}: ")) && error.contains(names), "{lines}: {error}");
    }
}

#[test]
fn origins_are_read_as_a_browser_writes_them() {
    let origins = |list: &str| Settings::parse(&format!("cors_origins = [{list}]\n{AWS}"), "f.toml");
    let pasted = r#"" HTTPS://Tool.Example:443/ ", "http://localhost:3000", "https://bücher.example""#;
    let normalised = ["https://tool.example", "http://localhost:3000", "https://xn--bcher-kva.example"];
    assert_eq!(origins(pasted).unwrap().cors_origins, normalised);

    let not_origins = [
        "https://${TOOL_HOST}",
        "https://a.example,b.example",
        "*",
        "null",
        "tool.example",
        "ftp://tool.example",
        "https://*.example",
        "https://tool.example/app",
        "https://tool.example?a",
        "https://me@tool.example",
    ];
    for text in not_origins {
        let error = format!("{:#}", origins(&format!("{text:?}")).unwrap_err());
        assert!(error.starts_with("f.toml, line 1: ") && error.contains("is not an origin"), "{text}: {error}");
    }
}

#[test]
fn by_default_no_origin_is_listed_and_reads_are_not_logged() {
    let settings = Settings::parse(AWS, "f.toml").unwrap();
    assert!(settings.cors_origins.is_empty() && !settings.log_all_requests);
}

#[test]
fn a_no_break_space_is_a_space_except_inside_quotes() {
    let pasted = format!("{AWS}{}", r#"discover_tags~=~{~"a\"~b"~=~'c~'~}"#.replace('~', "\u{a0}"));
    let tags = &Settings::parse(&pasted, "f.toml").unwrap().clouds["prod"].discover_tags;
    assert_eq!(*tags, BTreeMap::from([("a\"\u{a0}b".to_owned(), "c\u{a0}".to_owned())]));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("listen = \"localhost:9000\"\n{AWS}region = \"us-east-1\"\ntimeout = \"5s\"\n");
    let untidy =
        format!("\u{feff}{}", clean.replace('\n', " \t\r\n\u{a0}").replace("= \"u", "=  \" u").replace("5s", "5 s "));
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [untidy.as_bytes().to_vec(), untidy.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(file.path(), bytes).unwrap();
        assert_eq!(
            Settings::load(Some(file.path()))
                .map(|settings| format!("{settings:?}"))
                .map_err(|error| format!("{error:#}")),
            parse(&clean)
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_file_is_valid_or_refused_by_name(at in 0..EXAMPLE.len(), cut in 0..40usize, noise in "[\"=\\[\\]{}.,0-9a\né-]{0,4}") {
        let (start, end) = (EXAMPLE.floor_char_boundary(at), EXAMPLE.floor_char_boundary(at + cut));
        let result = parse(&format!("{}{noise}{}", &EXAMPLE[..start], &EXAMPLE[end..]));
        prop_assert!(result.err().is_none_or(|error| error.starts_with("f.toml")));
    }
}

#[test]
fn each_mistake_about_an_autoscaler_is_reported() {
    let blue = "[autoscalers.blue]\ncloud = \"prod\"\nlisten = \"127.0.0.1:8086\"\n";
    let green = blue.replace("blue", "green");
    let tls = "tls = { cert_file = \"c\", key_file = \"k\", client_ca_file = \"a\" }\n";
    let named = |name: &str| format!("{tls}certificate_name = \"{name}\"\n");
    for (lines, names) in [
        (blue.replace("prod", "dev"), "those are: prod"),
        (blue.replace("127.0.0.1", "0.0.0.0"), "needs mutual TLS"),
        (blue.replace("8086", "8080"), "the gateway's own `listen`"),
        (format!("{blue}tls = {{ cert_file = \"c\", key_file = \"k\" }}"), "client_ca_file"),
        (format!("{blue}certificate_name = \"blue\""), "this needs `tls`"),
        (format!("{blue}tags = {{ a = \"b\" }}\nnode_groups = [\"a\"]"), "not both"),
        (format!("{blue}node_groups = []"), "this is empty"),
        (format!("{blue}reserved = {{ cpu = \"a bit\" }}"), "Kubernetes quantity"),
        (format!("{blue}[clients.blue]\ntoken_env = \"T\""), "a client has this name"),
        (format!("{blue}{green}"), "`blue` listens here too"),
        (format!("{blue}{tls}{green}{}", named("b")), "give both"),
        (format!("{blue}{}{green}{}", named("a"), named("a")), "same certificate name"),
        (format!("{blue}{}{green}{}", named("a"), named("b").replace("\"k\"", "\"other\"")), "the same `tls`"),
    ] {
        let error = parse(&format!("{AWS}{lines}")).unwrap_err();
        assert!(error.starts_with("f.toml, line ") && error.contains(names), "{lines}: {error}");
    }
    parse(&format!("{AWS}{blue}{}{green}{}", named("a"), named("b")).replace("127.0.0.1", "0.0.0.0")).unwrap();
}

#[test]
fn a_cloud_has_the_defaults_that_it_does_not_replace() {
    let clouds = |text: &str| format!("{:?}", Settings::parse(text, "f.toml").unwrap().clouds);
    let short = r#"
        [defaults]
        provider = "aws"
        region = "eu-west-1"
        allow_writes = true
        inventory = "1m"
        discover_tags = { a = "b" }
        cache = { ttl = "5s", stale_over_ec2 = true }
        [clouds.plain]
        [clouds.own]
        region = "us-east-1"
        allow_writes = false
        inventory = false
        discover_tags = { c = "d" }
        cache = { max_instances = 7, stale_over_ec2 = false }
        [clouds.other]
        provider = "tencent"
    "#;
    let long = r#"
        [clouds.plain]
        provider = "aws"
        region = "eu-west-1"
        allow_writes = true
        inventory = "1m"
        discover_tags = { a = "b" }
        cache = { ttl = "5s", stale_over_ec2 = true }
        [clouds.own]
        provider = "aws"
        region = "us-east-1"
        discover_tags = { c = "d" }
        cache = { ttl = "5s", max_instances = 7 }
        [clouds.other]
        provider = "tencent"
        region = "eu-west-1"
        allow_writes = true
        discover_tags = { a = "b" }
        cache = { ttl = "5s", stale_over_ec2 = true }
    "#;
    assert_eq!(clouds(short), clouds(long));
}

#[test]
fn a_mistake_in_the_defaults_is_reported_at_its_own_line() {
    for (lines, line, names) in [
        ("[defaults]\ntimout = \"1s\"", 2, "did you mean `timeout`"),
        ("[defaults]\ntimeout = \"soon\"", 2, "defaults.timeout: "),
        ("[defaults]\ncompartment_id = 7", 2, "defaults.compartment_id: "),
        ("[defaults]\n\nbatch = { max_items = 0 }", 3, "clouds.prod.batch.max_items: "),
        ("[default]", 1, "did you mean `defaults`"),
        ("defaults = 7", 1, "defaults: "),
        (
            "[defaults]\nevents_queue = \"https://q.example/1/q\"\n[clouds.a]\nprovider = \"aws\"",
            2,
            "`a` reads this queue",
        ),
    ] {
        let error = parse(&format!("{lines}\n{AWS}")).unwrap_err();
        assert!(error.starts_with(&format!("f.toml, line {line}: ")) && error.contains(names), "{lines}: {error}");
    }
}
