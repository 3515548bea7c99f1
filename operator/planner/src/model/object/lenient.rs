//! Reads the few fields that a struct names out of an object, and never fails.
//!
//! A field that is absent, null or of another type is read as its zero value, as in Go, so that one odd
//! field in someone else's object does not hide the rest. An `Option` is `None` if it is absent or null.
//! Strings are borrowed.

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{
        IntoDeserializer, Visitor,
        value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};

/// `T` is a derived struct of `&str`, `bool`, `usize`, `i64`, `Value`, options, lists, maps and other
/// such structs, with no `alias` or `flatten`.
pub fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> T {
    T::deserialize(Lenient(value)).expect("each of these types has a zero value")
}

/// For `deserialize_with`: `None` for anything that is not a time.
pub fn time<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<&str>::deserialize(field)?.and_then(|text| text.parse().ok()))
}

/// A map of which it only matters, in an `Option`, whether it is there.
#[derive(Deserialize)]
pub struct Present {}

/// Fails unless Kubernetes' own type `K` has every field of a test's input, so that a name which is
/// misspelt in both the input and a struct does not pass.
#[cfg(test)]
#[track_caller]
pub fn assert_fields_of<K: serde::de::DeserializeOwned>(input: &Value) {
    let mut unknown = Vec::new();
    let read: Result<K, _> = serde_ignored::deserialize(input, |it| unknown.push(it.to_string()));
    assert_eq!(read.err().map(|error| error.to_string()), None);
    assert!(unknown.is_empty(), "Kubernetes has no {unknown:?}");
}

struct Lenient<'a>(&'a Value);

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let count = self.0.as_u64().filter(|it| usize::try_from(*it).is_ok());
        visitor.visit_u64(count.unwrap_or_default())
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.0.as_array().map_or(&[][..], Vec::as_slice);
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(Lenient)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = (self.0.as_object().into_iter().flatten())
            .map(|(key, value)| (BorrowedStrDeserializer::new(key), Lenient(value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    /// Gives the struct each of its fields in order, so that none can be missing.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fields = fields.iter().map(|field| Lenient(&self.0[field]));
        visitor.visit_seq(SeqDeserializer::new(fields))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 f32 f64 char string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
