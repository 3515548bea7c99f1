//! When upgrades may begin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const TIME: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";

/// A time of the week.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Window {
    /// The days on which it opens. By default, every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,

    /// When it opens, as in `"22:00"`.
    #[schemars(pattern(TIME))]
    pub from: String,

    /// When it closes. That is on the next day unless it is later than `from`.
    #[schemars(pattern(TIME))]
    pub to: String,

    /// A name such as `Europe/Berlin`. By default, `UTC`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}
