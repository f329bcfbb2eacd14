//! Finds where the elements of a document begin and end, and leaves their text alone until it is asked for.
//!
//! Most of a reply is only copied. A general parser takes three times as long over it, which is most
//! of the time of a crawl. Any text that is not plain is left to one.

use std::sync::LazyLock;

use memchr::{memchr, memmem};

use super::XmlError;

/// EC2's deepest is about twelve.
const MAX_DEPTH: usize = 64;
/// Comparing two lists in any order takes the square of their length.
const MAX_REORDERED: usize = 256;
/// How the markup that is not an element begins and ends.
const SKIPPED: [(&str, &str); 3] = [("<?", "?>"), ("<!--", "-->"), ("<![CDATA[", "]]>")];

pub struct Tree<'a> {
    xml: &'a str,
    /// In the order in which they begin.
    nodes: Vec<Node>,
}

/// Offsets into the document.
#[derive(Clone, Copy)]
struct Node {
    start: u32,
    name_end: u32,
    content_start: u32,
    content_end: u32,
    end: u32,
    /// The index of the first node that is not inside it.
    next: u32,
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    tree: &'a Tree<'a>,
    index: usize,
}

impl<'a> Tree<'a> {
    pub fn parse(xml: &'a str) -> Result<Self, XmlError> {
        Self::parse_outline(xml, usize::MAX)
    }

    /// Takes each `item` that has `depth` elements around it as a whole, which is ten times as quick.
    /// What is in it is not checked, so parse its source before you use it.
    pub fn parse_outline(xml: &'a str, depth: usize) -> Result<Self, XmlError> {
        u32::try_from(xml.len()).map_err(XmlError::new)?;
        let bytes = xml.as_bytes();
        let mut tree = Self { xml, nodes: Vec::with_capacity(256) };
        let mut open: Vec<usize> = Vec::with_capacity(16);
        let mut at = 0;
        loop {
            if bytes.get(at) != Some(&b'<') {
                let Some(gap) = memchr(b'<', &bytes[at..]) else { break };
                at += gap;
            }
            let start = at;
            let malformed = || XmlError::new(format_args!("its XML is cut short or malformed at byte {start}"));
            at = match bytes.get(at + 1).ok_or_else(malformed)? {
                b'?' | b'!' => skip(xml, at).ok_or_else(malformed)?,
                b'/' => open.pop().and_then(|index| tree.close(index, at)).ok_or_else(malformed)?,
                _ if open.len() == MAX_DEPTH || (open.is_empty() && !tree.nodes.is_empty()) => return Err(malformed()),
                _ => {
                    let index = tree.nodes.len();
                    let content = tree.open(at).ok_or_else(malformed)?;
                    let has_content = bytes[content - 2] != b'/';
                    let is_whole = has_content && open.len() == depth && tree.element(index).name() == "item";
                    open.extend(has_content.then_some(index));
                    content + if is_whole { item_length(&bytes[content..]).ok_or_else(malformed)? } else { 0 }
                }
            };
        }
        let is_whole = open.is_empty() && !tree.nodes.is_empty();
        is_whole.then_some(tree).ok_or_else(|| XmlError::new("it is not a whole XML document"))
    }

    pub fn root(&self) -> Element<'_> {
        self.element(0)
    }

    fn element(&self, index: usize) -> Element<'_> {
        Element { tree: self, index }
    }

    /// Adds the element whose start tag is at `start`, as an empty one. Returns where that tag ends.
    fn open(&mut self, start: usize) -> Option<usize> {
        let bytes = self.xml.as_bytes();
        let name_length = name_length(&bytes[start + 1..])?;
        let name_end = start + 1 + name_length;
        let mut at = name_end;
        while *bytes.get(at)? != b'>' {
            // An attribute's value may hold a `>`.
            if let quote @ (b'"' | b'\'') = bytes[at] {
                at += 1 + memchr(quote, &bytes[at + 1..])?;
            }
            at += 1;
        }
        let end = at as u32 + 1;
        let next = self.nodes.len() as u32 + 1;
        let (start, name_end) = (start as u32, name_end as u32);
        self.nodes.push(Node { start, name_end, content_start: end, content_end: end, end, next });
        (name_length > 0).then_some(at + 1)
    }

    /// Returns where the end tag at `start` ends, if it is that element's.
    fn close(&mut self, index: usize, start: usize) -> Option<usize> {
        let bytes = self.xml.as_bytes();
        let next = self.nodes.len() as u32;
        let node = &mut self.nodes[index];
        let name = &bytes[node.start as usize + 1..node.name_end as usize];
        let rest = bytes[start + 2..].strip_prefix(name)?.trim_ascii_start().strip_prefix(b">")?;
        let end = bytes.len() - rest.len();
        *node = Node { content_end: start as u32, end: end as u32, next, ..*node };
        Some(end)
    }
}

fn name_length(bytes: &[u8]) -> Option<usize> {
    // Every letter has this bit, and nothing that ends a name does. So 16 bytes are passed over at once.
    const LETTER_BITS: u128 = u128::from_le_bytes([0x40; 16]);
    let letters = bytes.first_chunk().map_or(0, |chunk| (!u128::from_le_bytes(*chunk) & LETTER_BITS).trailing_zeros());
    let letters = letters as usize / 8;
    Some(letters + bytes[letters..].iter().position(|byte| matches!(byte, b'>' | b'/' | ..=b' '))?)
}

/// From the start of an item's content to its end tag. EC2 writes the tags of items plainly, and escapes its text.
fn item_length(content: &[u8]) -> Option<usize> {
    static TAG_END: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new("item>"));
    let mut depth = 0;
    for at in TAG_END.find_iter(content) {
        match content[..at] {
            [.., b'<'] => depth += 1,
            [.., b'<', b'/'] if depth == 0 => return Some(at - 2),
            [.., b'<', b'/'] => depth -= 1,
            _ => {}
        }
    }
    None
}

fn skip(xml: &str, start: usize) -> Option<usize> {
    let (opening, closing) = SKIPPED.into_iter().find(|(opening, _)| xml[start..].starts_with(opening))?;
    let content = start + opening.len();
    Some(content + memmem::find(&xml.as_bytes()[content..], closing.as_bytes())? + closing.len())
}

impl<'a> Element<'a> {
    pub fn name(self) -> &'a str {
        self.slice(self.node().start + 1, self.node().name_end)
    }

    /// With its tags, as it stands in the document.
    pub fn source(self) -> &'a str {
        self.slice(self.node().start, self.node().end)
    }

    /// All of the document that comes before it.
    pub fn text_before(self) -> &'a str {
        self.slice(0, self.node().start)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let end = self.node().next as usize;
        let within = move |index: usize| (index < end).then_some(Self { index, ..self });
        std::iter::successors(within(self.index + 1), move |child| within(child.node().next as usize))
    }

    pub fn child(self, name: &str) -> Option<Self> {
        let has_its_length = |node: &Node| (node.name_end - node.start) as usize == name.len() + 1;
        self.children().find(|child| has_its_length(child.node()) && child.name() == name)
    }

    pub fn required(self, name: &str) -> Result<Self, XmlError> {
        self.child(name).ok_or_else(|| XmlError::new(format_args!("it has no {name}")))
    }

    /// The text of the child with this name. `None` if it is missing or empty.
    pub fn text(self, name: &str) -> Result<Option<String>, XmlError> {
        let Some(child) = self.child(name) else { return Ok(None) };
        let content = child.slice(child.node().content_start, child.node().content_end);
        let is_plain = content.bytes().fold(true, |is_plain, byte| is_plain & !matches!(byte, b'&' | b'<' | ..b' '));
        if is_plain {
            return Ok((!content.is_empty()).then(|| content.to_owned()));
        }
        let decoded = roxmltree::Document::parse(child.source()).map_err(XmlError::new)?;
        Ok(decoded.root_element().text().filter(|text| !text.is_empty()).map(str::to_owned))
    }

    /// Whether they differ at most in the order of the items of their lists, which EC2 does not keep.
    pub fn is_same_in_any_order(self, other: Element) -> bool {
        if self.source().len() != other.source().len() || self.name() != other.name() {
            return false;
        }
        if self.source() == other.source() {
            return true;
        }
        let mut unmatched = Vec::from_iter(other.children());
        if !(1..=MAX_REORDERED).contains(&unmatched.len()) {
            return false;
        }
        let has_match = |child: Self| {
            let candidates = if child.name() == "item" { unmatched.len() } else { 1 };
            let found = unmatched.iter().take(candidates).position(|other| child.is_same_in_any_order(*other));
            found.map(|position| unmatched.remove(position)).is_some()
        };
        self.children().all(has_match) && unmatched.is_empty()
    }

    fn node(self) -> &'a Node {
        &self.tree.nodes[self.index]
    }

    fn slice(self, start: u32, end: u32) -> &'a str {
        &self.tree.xml[start as usize..end as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn element() -> impl Strategy<Value = String> {
        let attributes = || r#"( x="[a>/']{0,3}"| x='[a>"]{0,3}')?[ \n]?"#;
        let text = r"([aé >\n\r]|&lt;|&#x41;|<!\[CDATA\[<a>\]\]>|<!--<b>-->){0,3}";
        let leaf = ("[ab]{1,2}", attributes(), prop::option::of(text)).prop_map(|(name, rest, text)| match text {
            Some(text) => format!("<{name}{rest}>{text}</{name}>"),
            None => format!("<{name}{rest}/>"),
        });
        leaf.prop_recursive(3, 20, 4, move |inner| {
            ("[ab]{1,2}", attributes(), prop::collection::vec(inner, 1..4), "[ \n]?")
                .prop_map(|(name, rest, inside, gap)| format!("<{name}{rest}>{}</{name}{gap}>", inside.join(&gap)))
        })
    }

    fn assert_agrees(own: Element, reference: roxmltree::Node) {
        assert_eq!(own.source(), &reference.document().input_text()[reference.range()]);
        assert_eq!(own.name(), reference.tag_name().name());
        let children = Vec::from_iter(reference.children().filter(roxmltree::Node::is_element));
        assert_eq!(own.children().count(), children.len());
        if let Some(first) = children.first() {
            let text = first.text().filter(|text| !text.is_empty());
            assert_eq!(own.text(first.tag_name().name()).unwrap().as_deref(), text);
        }
        own.children().zip(children).for_each(|(own, reference)| assert_agrees(own, reference));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_reads_what_a_general_parser_reads_and_no_part_of_it(root in element()) {
            let xml = format!("<?xml version=\"1.0\"?>\n{root}");
            assert_agrees(Tree::parse(&xml).unwrap().root(), roxmltree::Document::parse(&xml).unwrap().root_element());
            prop_assert!(xml.char_indices().all(|(end, _)| Tree::parse(&xml[..end]).is_err()));
        }

        #[test]
        fn whatever_it_accepts_has_one_root(xml in r#"(<a>|</a>|<é|[<>/!?"' a]){0,12}"#) {
            if let Ok(tree) = Tree::parse(&xml) {
                prop_assert_eq!(tree.root().node().next as usize, tree.nodes.len());
                prop_assert!(tree.root().source().ends_with('>') && !tree.root().name().is_empty());
            }
        }
    }

    #[test]
    fn mismatched_tags_a_doctype_and_endless_nesting_are_refused() {
        let deep = "<a>".repeat(100) + &"</a>".repeat(100);
        for xml in ["<a></b>", "<a></ab>", "<a><b></a></b>", "<a/><a/>", "</a>", "<>", "<!DOCTYPE a><a/>", &deep] {
            assert!(Tree::parse(xml).is_err(), "{xml}");
        }
        for text in ["&unknown;", "\0", "&#1;"] {
            assert!(Tree::parse(&format!("<a><b>{text}</b></a>")).unwrap().root().text("b").is_err(), "{text}");
        }
    }

    #[test]
    fn an_outline_has_the_same_items_without_their_insides() {
        let items =
            ["<item><b><item>an item></item><item/></b><subitem>1</subitem></item>", "<item/>", "<item></item>"];
        let xml = format!("<a>{}</a>", items.concat());
        let outline = Tree::parse_outline(&xml, 1).unwrap();
        assert_eq!(
            (Vec::from_iter(outline.root().children().map(Element::source)), outline.nodes.len()),
            (items.into(), 4)
        );
        assert!(Tree::parse_outline("<a><item><item></item></a>", 1).is_err());
    }

    #[test]
    fn only_the_order_of_items_makes_no_difference() {
        let is_same = |one: &str, other: &str| {
            let [one, other] = [one, other].map(|xml| format!("<a>{xml}</a>").replace('i', "item"));
            Tree::parse(&one).unwrap().root().is_same_in_any_order(Tree::parse(&other).unwrap().root())
        };
        assert!(is_same("<i>1</i><i><i>2</i><i>3</i></i>", "<i><i>3</i><i>2</i></i><i>1</i>"));
        assert!(!is_same("<i>1</i><i>1</i><i>2</i>", "<i>1</i><i>2</i><i>2</i>"));
        assert!(!is_same(
            "<i><k>1</k><v>2</v></i><i><k>3</k><v>4</v></i>",
            "<i><k>1</k><v>4</v></i><i><k>3</k><v>2</v></i>"
        ));
        assert!(!is_same("<k>1</k><v>2</v>", "<k>2</k><v>1</v>"));
    }
}
