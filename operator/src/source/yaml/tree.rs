//! Builds one document from the parser's events: anchors, aliases, merge keys and repeated keys.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read},
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{Encoding, EventData, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::{Dialect, Syntax, scalar};
use crate::source::budget::{Budget, Limit, MAX_DEPTH};

const NOT_YAML: &str = "is not valid YAML";

/// The one document in `text`, if there is any, and the line on which its content starts.
pub fn load(
    text: &str,
    first_line: usize,
    dialect: Dialect,
    budget: &mut Budget,
) -> Result<Option<(usize, Value)>, Syntax> {
    // The parser refuses these too, but without saying where.
    if let Some(at) = text.find(is_forbidden) {
        let line = first_line + text[..at].matches('\n').count();
        let problem = "has a control character; is it a text file, in UTF-8?";
        return Err(Syntax::new(line, problem));
    }
    // Files that were concatenated may each bring a byte order mark.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // kubectl ends the last line, which shows in a block scalar.
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(BufReader::new(text.as_bytes().chain(ending.as_bytes())));
    let mut tree = Tree {
        parser,
        budget,
        dialect,
        anchors: HashMap::new(),
        first_line,
        line: first_line,
    };
    tree.document().map_err(|mut error| {
        // The parser may notice only on the line after the cause.
        let before = (error.line - first_line).saturating_sub(1);
        if error.problem.starts_with(NOT_YAML) {
            error
                .problem
                .extend(text.lines().skip(before).take(2).find_map(hint));
        }
        error
    })
}

/// The usual causes of a syntax error, which are hard to see in an editor or in the parser's words.
fn hint(line: &str) -> Option<&'static str> {
    match line {
        _ if line.trim_start_matches(' ').starts_with('\t') => {
            Some("; indent with spaces, not tabs")
        }
        _ if line.contains('\u{a0}') => Some("; replace the no-break space with a plain one"),
        _ if line.starts_with("```") => Some("; remove the Markdown fence"),
        _ if line.contains("{{") => Some("; is this a template that was not rendered?"),
        _ => None,
    }
}

fn is_forbidden(c: char) -> bool {
    let allowed = matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    (c.is_control() && !allowed) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// What a copy of a value costs.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    levels: usize,
}

impl Size {
    fn hold(&mut self, inner: Self) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.levels = self.levels.max(inner.levels + 1);
    }
}

struct Tree<'a, R> {
    parser: Parser<R>,
    budget: &'a mut Budget,
    dialect: Dialect,
    /// An anchor is `None` until its value has ended.
    anchors: HashMap<String, Option<(Value, Size)>>,
    first_line: usize,
    /// The line of the latest event.
    line: usize,
}

impl<R: BufRead> Tree<'_, R> {
    fn document(&mut self) -> Result<Option<(usize, Value)>, Syntax> {
        let mut document = None;
        loop {
            match self.event()? {
                EventData::StreamEnd => return Ok(document),
                EventData::DocumentStart { .. } if document.is_some() => {
                    let problem = "kubectl would drop this document; \
                                   put --- before it, and end lines with LF or CRLF";
                    return Err(self.error(problem));
                }
                EventData::DocumentStart { .. } => {
                    let root = self.event()?;
                    document = Some((self.line, self.node(root, 0)?.0));
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: EventData, depth: usize) -> Result<(Value, Size), Syntax> {
        let mut size = Size {
            values: 1,
            ..Size::default()
        };
        let (anchor, value) = match event {
            EventData::Alias { anchor } => return self.alias(&anchor, depth),
            EventData::Scalar {
                anchor,
                tag,
                value,
                style,
                ..
            } => {
                size.bytes = value.len();
                let plain = style == ScalarStyle::Plain;
                let value = scalar::resolve(value, plain, tag.as_deref(), self.dialect);
                (anchor, value.map_err(|problem| self.error(problem))?)
            }
            EventData::SequenceStart { anchor, .. } => {
                self.open(&anchor, depth)?;
                (anchor, self.list(depth + 1, &mut size)?)
            }
            EventData::MappingStart { anchor, .. } => {
                self.open(&anchor, depth)?;
                self.budget.map().map_err(|limit| self.error(limit))?;
                (anchor, self.map(depth + 1, &mut size)?)
            }
            _ => return Err(self.error(NOT_YAML)),
        };
        if let Some(anchor) = anchor {
            self.pay_for_copy(size)?;
            self.anchors.insert(anchor, Some((value.clone(), size)));
        }
        Ok((value, size))
    }

    fn open(&mut self, anchor: &Option<String>, depth: usize) -> Result<(), Syntax> {
        if depth >= MAX_DEPTH {
            return Err(self.error(Limit::Depth));
        }
        self.anchors.extend(anchor.clone().map(|name| (name, None)));
        Ok(())
    }

    fn list(&mut self, depth: usize, size: &mut Size) -> Result<Value, Syntax> {
        let mut list = Vec::new();
        loop {
            match self.event()? {
                EventData::SequenceEnd => return Ok(list.into()),
                event => list.push(self.entry(event, depth, size)?),
            }
        }
    }

    /// As in kubectl, the last of two equal keys wins, and `<<` overrides the keys before it. But
    /// two objects that run together are refused, as the first would be lost, and a Secret's data shown.
    fn map(&mut self, depth: usize, size: &mut Size) -> Result<Value, Syntax> {
        let (mut map, mut repeats) = (Map::new(), 0);
        loop {
            let key = match self.event()? {
                EventData::MappingEnd => return Ok(map.into()),
                event if is_merge_key(&event) => None,
                event => {
                    let (key, _) = self.node(event, depth)?;
                    Some(scalar::key(key).map_err(|problem| self.error(problem))?)
                }
            };
            let event = self.event()?;
            let written_out = matches!(event, EventData::SequenceStart { .. });
            match (key, self.entry(event, depth, size)?) {
                (Some(key), value) => {
                    size.bytes += key.len();
                    let names_the_object =
                        depth == 1 && ["kind", "metadata"].contains(&key.as_str());
                    if map.insert(key, value).is_some() && names_the_object {
                        repeats += 1;
                    }
                    if repeats > 1 {
                        return Err(
                            self.error("a second object begins above this line; put --- before it")
                        );
                    }
                }
                (None, Value::Object(merged)) => map.extend(merged),
                (None, Value::Array(maps)) if written_out && maps.iter().all(Value::is_object) => {
                    for merged in maps.into_iter().rev() {
                        if let Value::Object(merged) = merged {
                            map.extend(merged);
                        }
                    }
                }
                (None, _) => return Err(self.error("<< takes a map, or a list of maps")),
            }
        }
    }

    fn entry(&mut self, event: EventData, depth: usize, size: &mut Size) -> Result<Value, Syntax> {
        self.budget.values(1).map_err(|limit| self.error(limit))?;
        let (value, inner) = self.node(event, depth)?;
        size.hold(inner);
        Ok(value)
    }

    fn alias(&mut self, anchor: &str, depth: usize) -> Result<(Value, Size), Syntax> {
        // The name is not given: it may be an unquoted password that starts with `*`.
        let size = match self.anchors.get(anchor) {
            Some(Some((_, size))) => *size,
            Some(None) => return Err(self.error("an alias is inside its own anchor")),
            None => return Err(self.error("an alias names no anchor before it in this document")),
        };
        if depth + size.levels > MAX_DEPTH {
            return Err(self.error(Limit::Depth));
        }
        self.pay_for_copy(size)?;
        Ok(self.anchors[anchor].clone().unwrap_or_default())
    }

    fn pay_for_copy(&mut self, size: Size) -> Result<(), Syntax> {
        let paid = self.budget.copies(size.values);
        let paid = paid.and_then(|()| self.budget.bytes(size.bytes));
        paid.map_err(|limit| self.error(limit))
    }

    fn event(&mut self) -> Result<EventData, Syntax> {
        // libyaml-safer 0.3 panics on a few broken inputs, such as the tag in `[!!str, a]`.
        let parsed = catch_unwind(AssertUnwindSafe(|| self.parser.parse()));
        match parsed.map_err(|_| self.error(NOT_YAML))? {
            Ok(event) => {
                self.line = self.first_line + event.start_mark.line as usize;
                Ok(event.data)
            }
            Err(error) => {
                let line = |mark: libyaml_safer::Mark| self.first_line + mark.line as usize;
                let at = error.problem_mark().map_or(self.line, line);
                let mut problem = format!("{NOT_YAML}: {}", error.problem());
                if let Some((context, mark)) = error.context().zip(error.context_mark()) {
                    problem += &format!(" {context} that starts on line {}", line(mark));
                }
                Err(Syntax::new(at, problem))
            }
        }
    }

    fn error(&self, problem: impl ToString) -> Syntax {
        Syntax::new(self.line, problem)
    }
}

fn is_merge_key(event: &EventData) -> bool {
    matches!(event, EventData::Scalar { value, plain_implicit, tag, .. }
        if value == "<<" && (*plain_implicit || tag.as_deref() == Some("tag:yaml.org,2002:merge")))
}
