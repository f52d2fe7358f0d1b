//! Properties out of XML files and their includes, and back into XML.

use std::fmt::Write as _;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quick_xml::escape::escape;
use roxmltree::{Document, Node, ParsingOptions};

use crate::file::{MAX_BYTES, read_bytes};
use crate::{ConfigError, Origin, text};

const MAX_FILES: usize = 20_000;
const MAX_INCLUDE_DEPTH: usize = 32;
const MAX_ELEMENT_DEPTH: usize = 128;

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) value: Option<String>,
    pub(crate) is_final: bool,
    pub(crate) origin: Origin,
}

pub(crate) fn read_if_present(folder: &Path, name: &Path) -> Result<Vec<Entry>, ConfigError> {
    let mut reader = Reader {
        folder,
        entries: Vec::new(),
        open_files: Vec::new(),
        bytes_left: MAX_BYTES,
        files_read: 0,
    };
    let path = folder.join(name);
    match reader.fetch(&path) {
        Ok(bytes) => reader.read(&path, &bytes)?,
        // A dangling link is a file that someone meant to be read.
        Err(why) if why.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {}
        Err(why) => return Err(ConfigError::in_file(&path, format!("cannot read it: {why}"))),
    }
    Ok(reader.entries)
}

struct Reader<'a> {
    folder: &'a Path,
    entries: Vec<Entry>,
    /// The chain of includes that leads here.
    open_files: Vec<PathBuf>,
    bytes_left: u64,
    files_read: usize,
}

struct Source {
    file: Arc<Path>,
    line_ends: Vec<usize>,
}

impl Source {
    fn origin(&self, node: Node<'_, '_>) -> Origin {
        let line = self.line_ends.partition_point(|end| *end < node.range().start) + 1;
        Origin::Line { file: Arc::clone(&self.file), line }
    }
}

impl Reader<'_> {
    fn fetch(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = read_bytes(path)?;
        self.files_read += 1;
        match self.bytes_left.checked_sub(bytes.len() as u64) {
            Some(left) if self.files_read <= MAX_FILES => self.bytes_left = left,
            _ => {
                return Err(io::Error::other(format!(
                    "the limit is {MAX_BYTES} bytes and {MAX_FILES} files, includes and all"
                )));
            }
        }
        Ok(bytes)
    }

    fn read(&mut self, path: &Path, bytes: &[u8]) -> Result<(), ConfigError> {
        let file: Arc<Path> = path.into();
        let at_line = |line, problem| {
            ConfigError::at(Origin::Line { file: Arc::clone(&file), line }, problem)
        };
        let text = text::decode(bytes).map_err(|(line, problem)| at_line(line, problem))?;
        text::check_entity_expansion(&text)
            .map_err(|problem| ConfigError::in_file(path, problem))?;
        let options = ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(&text, options).map_err(|why| {
            let is_at_end = matches!(
                why,
                roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream
            );
            let line = if is_at_end { text.lines().count() } else { why.pos().row as usize };
            at_line(line, format!("this is not well-formed XML: {why}"))
        })?;
        let source =
            Source { file, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        self.open_files.push(path.canonicalize().unwrap_or_default());
        self.visit(&source, document.root(), 0)?;
        self.open_files.pop();
        Ok(())
    }

    fn visit(
        &mut self,
        source: &Source,
        parent: Node<'_, '_>,
        depth: usize,
    ) -> Result<(), ConfigError> {
        if depth > MAX_ELEMENT_DEPTH {
            let problem = format!("elements are nested more than {MAX_ELEMENT_DEPTH} deep");
            return Err(ConfigError::at(source.origin(parent), problem));
        }
        for element in parent.children().filter(Node::is_element) {
            match element.tag_name().name() {
                "include" => self.include(source, element, depth)?,
                "property" => {
                    self.visit(source, element, depth + 1)?;
                    self.entries.extend(property(element, source.origin(element)));
                }
                _ => self.visit(source, element, depth + 1)?,
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        source: &Source,
        element: Node<'_, '_>,
        depth: usize,
    ) -> Result<(), ConfigError> {
        let refuse = |problem: String| ConfigError::at(source.origin(element), problem);
        let href = element
            .attribute("href")
            .ok_or_else(|| refuse("an include needs an href".to_owned()))?;
        let local = href.strip_prefix("file://").or(href.strip_prefix("file:")).unwrap_or(href);
        if local.contains("://") {
            return Err(refuse(format!("cannot include {href}: only local files are supported")));
        }
        let path = self.folder.join(local);
        if path.canonicalize().is_ok_and(|target| self.open_files.contains(&target)) {
            return Err(refuse(format!("including {href} here makes a loop")));
        }
        if self.open_files.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let fallback = element.children().find(|child| child.tag_name().name() == "fallback");
        match (self.fetch(&path), fallback) {
            (Ok(bytes), _) => self.read(&path, &bytes),
            (Err(why), Some(fallback)) if why.kind() == io::ErrorKind::NotFound => {
                self.visit(source, fallback, depth + 1)
            }
            (Err(why), _) => Err(refuse(format!("cannot include {}: {why}", path.display()))),
        }
    }
}

/// An attribute gives a field unless an element that is not empty does.
fn property(element: Node<'_, '_>, origin: Origin) -> Option<Entry> {
    let attribute = |name| element.attribute(name).map(str::to_owned);
    let (mut name, mut value, mut is_final) =
        (attribute("name"), attribute("value"), element.attribute("final") == Some("true"));
    let mut unvisited: Vec<Node<'_, '_>> = element.children().rev().collect();
    while let Some(field) = unvisited.pop() {
        let content = || {
            let texts = field.descendants().filter(Node::is_text).filter_map(|text| text.text());
            Some(texts.collect::<String>()).filter(|content| !content.is_empty())
        };
        match field.tag_name().name() {
            "name" => name = content().map(|name| name.trim().to_owned()).or(name),
            "value" => value = content().or(value),
            "final" => is_final = content().as_deref() == Some("true"),
            "property" | "include" => {}
            _ => unvisited.extend(field.children().rev()),
        }
    }
    Some(Entry { name: name?, value, is_final, origin })
}

/// A configuration file that holds these properties.
pub fn to_xml<K: AsRef<str>, V: AsRef<str>>(
    properties: impl IntoIterator<Item = (K, V)>,
) -> String {
    let mut xml = String::from("<?xml version=\"1.0\"?>\n<configuration>\n");
    for (key, value) in properties {
        let (key, value) = (escape(key.as_ref()), escape(value.as_ref()));
        // Only an attribute can set a key to nothing.
        let _ = if value.is_empty() {
            writeln!(xml, r#"  <property name="{key}" value=""/>"#)
        } else {
            writeln!(xml, "  <property><name>{key}</name><value>{value}</value></property>")
        };
    }
    xml + "</configuration>\n"
}
