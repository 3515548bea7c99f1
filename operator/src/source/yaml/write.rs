//! Writes YAML that reads back as the same value, in YAML 1.1 as well as 1.2.

use holdfast_planner::model::text;
use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use serde_json::Value;

use super::scalar;

/// One document, with no `---` before it.
pub fn write(value: &Value) -> String {
    let mut events = vec![
        Event::stream_start(Encoding::Utf8),
        Event::document_start(None, &[], true),
    ];
    describe(value, &mut events);
    events.push(Event::document_end(true));

    let mut bytes = Vec::new();
    let mut emitter = Emitter::new();
    emitter.set_output(&mut bytes);
    emitter.set_unicode(true);
    emitter.set_width(-1);
    for event in events {
        emitter.emit(event).expect("the events are well nested");
    }
    drop(emitter);
    text::escaped(&String::from_utf8(bytes).expect("the emitter writes UTF-8"))
}

fn describe(value: &Value, events: &mut Vec<Event>) {
    match value {
        Value::Object(map) => {
            events.push(Event::mapping_start(None, None, true, MappingStyle::Block));
            for (key, value) in map {
                events.push(text(key, style(key)));
                describe(value, events);
            }
            events.push(Event::mapping_end());
        }
        Value::Array(list) => {
            let style = SequenceStyle::Block;
            events.push(Event::sequence_start(None, None, true, style));
            list.iter().for_each(|item| describe(item, events));
            events.push(Event::sequence_end());
        }
        Value::String(string) => events.push(text(string, style(string))),
        _ => events.push(text(&value.to_string(), ScalarStyle::Plain)),
    }
}

fn text(text: &str, style: ScalarStyle) -> Event {
    Event::scalar(None, None, text, true, true, style)
}

/// The emitter adds the quotes that syntax needs. These are the ones that meaning needs.
fn style(text: &str) -> ScalarStyle {
    let awkward = |c| text::is_unsafe(c) && !matches!(c, '\n' | '\t') || c == '\u{feff}';
    // Other readers take dates and `1:30` for more than strings.
    let special = text.starts_with(|c: char| c.is_ascii_digit()) || matches!(text, "<<" | "=");
    if text.contains(awkward) {
        ScalarStyle::DoubleQuoted
    } else if text.contains('\n') {
        ScalarStyle::Literal
    } else if special || scalar::implied(text) != Ok(None) {
        ScalarStyle::DoubleQuoted
    } else {
        ScalarStyle::Plain
    }
}
