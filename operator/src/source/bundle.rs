//! Manifests on disk: a bundle in the operator's image, or the paths given to a command.

use std::{
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{File, MAX_BYTES, SourceError, budget::Budget, file};

pub const CHART: &str = "Chart.yaml";

pub fn folder(root: &Path, name: &str, place: &str) -> Result<PathBuf, SourceError> {
    let steps: Vec<_> = Path::new(name).components().collect();
    let folder = root.join(name);
    if !matches!(steps[..], [Component::Normal(_)]) || !folder.is_dir() {
        let problem = format!("not found: {} has no such folder", root.display());
        return Err(SourceError::invalid(place, problem));
    }
    Ok(folder)
}

pub fn read(root: &Path, name: &str, place: &str) -> Result<Vec<File>, SourceError> {
    let folder = folder(root, name, place)?;
    if folder.join(CHART).is_file() {
        return Err(SourceError::invalid(
            place,
            "is a Helm chart; name it as `helm: {bundle: ...}`",
        ));
    }
    read_manifests(&folder, |name| format!("{place}, file {name}"))
}

/// A file, whatever its name, or the manifests in and below a folder.
pub fn read_path(path: &Path) -> Result<Vec<File>, SourceError> {
    if path.join(CHART).is_file() || path.extension().is_some_and(|it| it == "tgz") {
        let problem = "is a Helm chart; give an Installation a `helm` source, or pack the output of `helm template --include-crds`";
        return Err(SourceError::invalid(path.display(), problem));
    }
    if path.is_dir() {
        return read_manifests(path, |name| path.join(name).display().to_string());
    }
    let name = path.display().to_string();
    let file = read_file(path, name.clone(), name, &mut Budget::default())?;
    Ok(vec![file])
}

/// No more than it takes to find the input too large.
pub fn read_standard_input() -> Result<File, SourceError> {
    let (place, mut bytes) = ("standard input", Vec::new());
    let mut input = io::stdin().take(MAX_BYTES as u64 + 1);
    (input.read_to_end(&mut bytes)).map_err(|error| SourceError::invalid(place, error))?;
    Ok(File::new(place, "", bytes))
}

/// A `crds` folder often has a kustomization that only lists the files beside it.
fn read_manifests(folder: &Path, place: impl Fn(&str) -> String) -> Result<Vec<File>, SourceError> {
    let lists_crds = |name: &str| {
        file::is_kustomization(name)
            && folder
                .join(name)
                .parent()
                .is_some_and(|it| it.ends_with("crds"))
    };
    read_folder(
        folder,
        |name| file::is_manifest(name) && !lists_crds(name),
        place,
    )
}

pub fn read_folder(
    folder: &Path,
    is_wanted: impl Fn(&str) -> bool,
    place: impl Fn(&str) -> String,
) -> Result<Vec<File>, SourceError> {
    // A mounted ConfigMap has each file three times: under two hidden folders, and as a link.
    let shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let name = |path: &Path| {
        let inside = path.strip_prefix(folder).unwrap_or(path);
        inside.to_string_lossy().into_owned()
    };
    let (mut files, mut budget) = (Vec::new(), Budget::default());
    let walk = WalkDir::new(folder).follow_links(true);
    for entry in walk.into_iter().filter_entry(shown) {
        let entry = entry.map_err(|error| {
            SourceError::invalid(place(&name(error.path().unwrap_or(folder))), error)
        })?;
        let name = name(entry.path());
        if entry.file_type().is_file() && is_wanted(&name) {
            files.push(read_file(entry.path(), place(&name), name, &mut budget)?);
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

fn read_file(
    path: &Path,
    place: String,
    name: String,
    budget: &mut Budget,
) -> Result<File, SourceError> {
    match fs::File::open(path).and_then(|file| budget.read(file)) {
        Ok(bytes) => Ok(File::new(place, name, bytes)),
        Err(error) => Err(SourceError::invalid(place, error)),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn bundle_of(paths: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for path in paths {
            let path = root.path().join("csi").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        root
    }

    fn names(root: &Path) -> Vec<String> {
        let files = read(root, "csi", "bundle").unwrap();
        files.into_iter().map(|file| file.name).collect()
    }

    #[test]
    fn a_bundle_is_its_manifests_at_any_depth_sorted_by_path() {
        let root = bundle_of(&["z.yml", "a/b.json", "README.md", "m.yaml.gz", ".git/x.yaml"]);
        assert_eq!(names(root.path()), ["a/b.json", "m.yaml.gz", "z.yml"]);
    }

    #[test]
    fn a_mounted_config_map_is_read_once() {
        let root = bundle_of(&["..2026_01_01/a.yaml"]);
        symlink("..2026_01_01", root.path().join("csi/..data")).unwrap();
        symlink("..data/a.yaml", root.path().join("csi/a.yaml")).unwrap();
        assert_eq!(names(root.path()), ["a.yaml"]);
    }

    #[test]
    fn a_name_leads_only_to_a_folder_in_the_bundle_dir() {
        let root = bundle_of(&["sub/a.yaml"]);
        for name in ["other", "..", ".", "", "csi/sub", "/"] {
            assert!(read(root.path(), name, "bundle").is_err(), "{name}");
        }
    }
}
