//! Files as people save them, read as Hadoop reads them.
#![cfg(test)]

use creel_config::{Config, ConfigError, Environment, to_xml};

fn load_files(files: &[(&str, &[u8])]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let environment = Environment {
        variables: [("SET".into(), "7".into()), ("EMPTY".into(), String::new())].into(),
        properties: [("user.name".into(), "ann".into())].into(),
    };
    Config::load(folder.path(), &["site.xml", "later.xml"], environment)
}

fn load(body: &str) -> Config {
    load_files(&[("site.xml", format!("<configuration>{body}</configuration>").as_bytes())])
        .unwrap()
}

fn value(config: &Config, key: &str) -> Option<String> {
    config.text(key).unwrap()
}

fn refusal(content: &str) -> String {
    load_files(&[("site.xml", content.as_bytes())]).unwrap_err().to_string()
}

#[test]
fn the_mark_or_the_declaration_gives_the_encoding() {
    let body = "<c>\r\n<property><name>k</name><value>caf\u{e9}</value></property></c>";
    let utf16 = |text: String, order: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    let latin1 = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{body}");
    let encodings = [
        format!("\u{feff}{body}").into_bytes(),
        utf16(format!("\u{feff}{body}"), u16::to_le_bytes),
        utf16(format!("<?xml version='1.0' encoding='UTF-16'?>{body}"), u16::to_be_bytes),
        latin1.chars().map(|c| u8::try_from(c).unwrap()).collect(),
    ];
    for bytes in encodings {
        assert_eq!(value(&load_files(&[("site.xml", &bytes)]).unwrap(), "k").unwrap(), "caf\u{e9}");
    }
}

#[test]
fn malformed_files_are_refused_with_their_line() {
    for (content, line) in
        [("", 1), ("<c>\n<p/>\n", 2), ("\n<?xml version='1.0'?><c/>", 2), ("<c>\n\na & b</c>", 3)]
    {
        assert!(refusal(content).contains(&format!("site.xml:{line}: ")), "{}", refusal(content));
    }
}

#[test]
fn markup_inside_a_value_adds_only_its_text() {
    let config = load(
        "<x><property><value> a<![CDATA[<&]]><!-- no --><b>&#99;</b></value><name>\n k </name></property></x>",
    );
    assert_eq!(value(&config, "k").unwrap(), " a<&c");
}

#[test]
fn attributes_are_fields_unless_an_element_overrides_them() {
    let config = load(
        "<property name=' a' value=''/><property name='b' value='1'><value>2</value></property>",
    );
    assert_eq!(value(&config, " a").unwrap(), "");
    assert_eq!(value(&config, "b").unwrap(), "2");
}

#[test]
fn the_last_value_wins_unless_it_is_empty_or_an_earlier_one_is_final() {
    let config = load(
        "<property name='a' value='1'/><property name='a' value='2'/><property><name>a</name><value/></property>
         <property name='b' value='1' final='true'/><property name='b' value='2'/>
         <property name='c' value='1' final='TRUE'/><property name='c' value='2'/>
         <property><name>d</name><final>true</final></property><property name='d' value='2'/>",
    );
    assert_eq!(
        ["a", "b", "c", "d"].map(|key| value(&config, key)),
        [Some("2".into()), Some("1".into()), Some("2".into()), None]
    );
    assert_eq!(config.take_warnings().len(), 2);
}

#[test]
fn an_old_key_sets_its_successor() {
    assert_eq!(
        value(&load("<property name='fs.default.name' value='x'/>"), "fs.defaultFS").unwrap(),
        "x"
    );
}

#[test]
fn includes_act_where_they_stand_and_fall_back_only_when_missing() {
    let site = "<c xmlns:xi='http://www.w3.org/2001/XInclude'><property name='a' value='1'/>
        <xi:include href='more.xml'><xi:fallback><property name='c' value='unused'/></xi:fallback></xi:include>
        <property name='b' value='3'/>
        <xi:include href='gone.xml'><xi:fallback><property name='d' value='4'/></xi:fallback></xi:include></c>";
    let config = load_files(&[
        ("site.xml", site.as_bytes()),
        ("more.xml", to_xml([("a", "2"), ("b", "2")]).as_bytes()),
    ])
    .unwrap();
    assert_eq!(
        ["a", "b", "c", "d"].map(|key| value(&config, key)),
        [Some("2".into()), Some("3".into()), None, Some("4".into())]
    );
    assert!(config.origin("b").to_string().ends_with("site.xml:3"));
    assert!(config.origin("a").to_string().ends_with("more.xml:3"));
}

#[test]
fn hostile_files_are_refused() {
    assert!(refusal("<c><include href='gone.xml'/></c>").contains("gone.xml"));
    assert!(refusal("<c><include href='./site.xml'/></c>").contains("loop"));
    assert!(refusal("<c><include href='/dev/zero'/></c>").contains("not a regular file"));
    assert!(
        refusal(&("<a>".repeat(100_000) + &"</a>".repeat(100_000)))
            .contains("nested more than 128")
    );
    let wide = format!(
        "<!DOCTYPE c [<!ENTITY a '{}'>]><c>{}</c>",
        "x".repeat(100_000),
        "&a;".repeat(100_000)
    );
    assert!(refusal(&wide).contains("entities expand"));
}

#[test]
fn variables_expand_by_hadoops_rules() {
    let cases = [
        ("${a.${b}}", "nested"),
        ("${hadoop.tmp.dir}", "/tmp/hadoop-ann"),
        ("${env.SET}${env.EMPTY:-1}${env.EMPTY-2}${env.UNSET-3}", "713"),
        ("${b}-${unknown}-${b}", "x-${unknown}-${b}"),
        ("${b}${self}", "${b}${self}"),
        ("$b {b} ${a b} ${}", "$b {b} ${a b} ${}"),
    ];
    for (written, read) in cases {
        let xml = to_xml([("a.x", "nested"), ("b", "x"), ("self", "y${self}"), ("k", written)]);
        assert_eq!(
            value(&load_files(&[("site.xml", xml.as_bytes())]).unwrap(), "k").unwrap(),
            read
        );
    }
    let looping = load("<property name='a' value='${b}'/><property name='b' value='${a}'/>");
    assert!(looping.text("a").unwrap_err().to_string().contains("loop"));
}

#[test]
fn a_bad_value_names_file_line_key_and_value() {
    let error =
        load("\n<property name='size' value='10k'/>").get::<i32>("size").unwrap_err().to_string();
    assert!(error.ends_with("site.xml:2: size = \"10k\": this is not a whole number"), "{error}");
}

#[test]
fn a_flag_that_is_neither_true_nor_false_is_unset_and_reported() {
    let config = load("<property name='a' value=' TRUE '/><property name='b' value='yes'/>");
    assert_eq!((config.flag("a"), config.flag("b")), (Ok(Some(true)), Ok(None)));
    assert!(config.take_warnings()[0].contains("b = \"yes\""));
}
