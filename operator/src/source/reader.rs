//! Collects the objects of a series of sources: joins parts, decompresses, decodes and parses.

use std::{collections::BTreeSet, sync::Arc};

use flate2::read::MultiGzDecoder;

use super::{
    Document, File, Origin, Part, SourceError,
    budget::{Budget, Limit, MAX_BYTES},
    document, file, stream,
    yaml::Dialect,
};

#[derive(Default)]
pub struct Reader {
    budget: Budget,
    documents: Vec<Document>,
    /// The names of the files that hold nothing at all, not even a comment.
    pub empty: BTreeSet<String>,
    /// The parts of a file so far, and the one that must come next.
    unfinished: Option<(File, Part)>,
}

impl Reader {
    /// An empty source is refused, since taking it at its word would prune what it used to hold.
    pub fn add_source(&mut self, place: &str, files: Vec<File>) -> Result<(), SourceError> {
        let before = self.documents.len();
        let parts = files.iter().any(|file| Part::parse(&file.name).is_some());
        self.add_files(files)?;
        if self.documents.len() == before && !parts {
            return Err(SourceError::invalid(place, "is empty: it holds no objects"));
        }
        Ok(())
    }

    pub fn add_files(&mut self, files: Vec<File>) -> Result<(), SourceError> {
        for file in files {
            if let Some(whole) = self.join(file)? {
                self.parse(whole)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Document>, SourceError> {
        match self.unfinished {
            Some((file, next)) => Err(missing(&file, &next)),
            None => Ok(self.documents),
        }
    }

    /// The file itself, or the whole of which it is the last part.
    fn join(&mut self, file: File) -> Result<Option<File>, SourceError> {
        let (mut whole, part) = match (self.unfinished.take(), Part::parse(&file.name)) {
            (None, None) => return Ok(Some(file)),
            (None, Some(part)) if part.number == 1 => (file, part),
            (None, Some(part)) => return Err(missing(&file, &Part { number: 1, ..part })),
            (Some((mut whole, next)), Some(part)) if part == next => {
                whole.bytes.extend(file.bytes);
                (whole, part)
            }
            (Some((whole, next)), _) => return Err(missing(&whole, &next)),
        };
        if whole.bytes.len() > MAX_BYTES {
            return Err(SourceError::invalid(whole.place, Limit::Bytes));
        }
        if part.number >= part.of {
            whole.name = part.file;
            return Ok(Some(whole));
        }
        let number = part.number + 1;
        self.unfinished = Some((whole, Part { number, ..part }));
        Ok(None)
    }

    fn parse(&mut self, file: File) -> Result<(), SourceError> {
        let File { place, name, bytes } = file;
        if file::is_kustomization(&name) {
            return Err(SourceError::invalid(place, document::KUSTOMIZATION));
        }
        let bytes = if name.ends_with(".gz") || bytes.starts_with(file::GZIP_MAGIC) {
            let unpacked = self.budget.read(MultiGzDecoder::new(bytes.as_slice()));
            unpacked.map_err(|e| SourceError::invalid(&place, format!("cannot gunzip it: {e}")))?
        } else {
            let paid = self.budget.bytes(bytes.len());
            paid.map_err(|limit| SourceError::invalid(&place, limit))?;
            bytes
        };
        // As in kubectl, this is UTF-8 unless a byte order mark says UTF-16.
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if text.trim().is_empty() {
            self.empty.insert(name);
        }

        let place = Arc::<str>::from(place);
        let mut values = stream::Values::new(&text, Dialect::Kubectl);
        for number in 1.. {
            let origin = |line| Origin::new(&place, number, line);
            let next = values.next(&mut self.budget);
            let next = next.map_err(|e| SourceError::invalid(origin(e.line), e.problem))?;
            let Some((line, value)) = next else { break };
            // A stray byte in a comment does no harm, but in a value it would be installed mangled.
            if damaged && value.to_string().contains(char::REPLACEMENT_CHARACTER) {
                let problem = "has bytes that are not UTF-8; save the file as UTF-8";
                return Err(SourceError::invalid(origin(line), problem));
            }
            document::collect(origin(line), value, &mut self.budget, &mut self.documents)?;
        }
        Ok(())
    }
}

fn missing(file: &File, part: &Part) -> SourceError {
    let problem = format!("is part of a file whose key {part} is missing or out of order");
    SourceError::invalid(&file.place, problem)
}
