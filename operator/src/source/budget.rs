//! The limits on one Installation's input. What is read is paid for before it is built.

use std::io::{self, Read};

const MAX_OBJECTS: usize = 5_000;
pub const MAX_BYTES: usize = 32 << 20;
/// Leaves room for `managedFields` below the 128 levels that serde_json reads back.
pub const MAX_DEPTH: usize = 100;
/// A value takes far more memory than the two bytes in which it can be written.
const MAX_VALUES: usize = 1_000_000;
const MAX_MAPS: usize = 250_000;
const MAX_COPIES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the manifests are past the limit of 5,000 objects")]
    Objects,
    #[error("the manifests are past the limit of 32 MiB, once decompressed and expanded")]
    Bytes,
    #[error("the manifests are past the limit of 1,000,000 values")]
    Values,
    #[error("the manifests are past the limit of 250,000 maps")]
    Maps,
    #[error("anchors and aliases expand past the limit of 100,000 values")]
    Copies,
    #[error("values are nested past the limit of 100 levels")]
    Depth,
}

/// What has been used so far.
#[derive(Debug, Default)]
pub struct Budget {
    objects: usize,
    bytes: usize,
    values: usize,
    maps: usize,
    copies: usize,
}

impl Budget {
    pub fn object(&mut self) -> Result<(), Limit> {
        spend(&mut self.objects, 1, MAX_OBJECTS, Limit::Objects)
    }

    pub fn bytes(&mut self, count: usize) -> Result<(), Limit> {
        spend(&mut self.bytes, count, MAX_BYTES, Limit::Bytes)
    }

    pub fn values(&mut self, count: usize) -> Result<(), Limit> {
        spend(&mut self.values, count, MAX_VALUES, Limit::Values)
    }

    pub fn map(&mut self) -> Result<(), Limit> {
        spend(&mut self.maps, 1, MAX_MAPS, Limit::Maps)
    }

    /// Values that are copied because of an anchor or an alias.
    pub fn copies(&mut self, count: usize) -> Result<(), Limit> {
        spend(&mut self.copies, count, MAX_COPIES, Limit::Copies)
    }

    /// Reads to the end, or until the bytes run out.
    pub fn read(&mut self, input: impl Read) -> io::Result<Vec<u8>> {
        let room = MAX_BYTES.saturating_sub(self.bytes) as u64;
        let mut bytes = Vec::new();
        input.take(room + 1).read_to_end(&mut bytes)?;
        self.bytes(bytes.len()).map_err(io::Error::other)?;
        Ok(bytes)
    }
}

fn spend(used: &mut usize, count: usize, most: usize, limit: Limit) -> Result<(), Limit> {
    *used = used.saturating_add(count);
    if *used > most { Err(limit) } else { Ok(()) }
}
