//! Reading a crate's modules: what each declares, and the paths that it mentions.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Item, UseTree,
    visit::{self, Visit},
};

/// The names that lead from the crate's root to a module.
pub type ModulePath = Vec<String>;
/// A path as it is written, such as `super::a::B`.
pub type Segments = Vec<String>;
pub type Crate = BTreeMap<ModulePath, Module>;

#[derive(Default)]
pub struct Module {
    pub is_folder: bool,
    /// The types, functions and constants that it defines.
    pub items: BTreeSet<String>,
    /// The names that `use` brings in, and the path of each.
    pub aliases: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
    /// Every path in its imports, code and macro calls.
    pub paths: BTreeSet<Segments>,
}

pub fn read(root: &Path) -> Result<Crate> {
    let mut modules = Crate::new();
    let folder = root.parent().context("a root file is in a folder")?;
    add(&mut modules, Vec::new(), folder, &parse(root)?)?;
    Ok(modules)
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let context = || format!("cannot read {}", file.display());
    let text = fs::read_to_string(file).with_context(context)?;
    Ok(syn::parse_file(&text).with_context(context)?.items)
}

/// Adds a module and those below it, whose files are in `folder`.
fn add(modules: &mut Crate, path: ModulePath, folder: &Path, items: &[Item]) -> Result<()> {
    let mut module = Module {
        is_folder: folder.is_dir(),
        ..Module::default()
    };
    for item in items {
        let (name, attributes) = declaration(item);
        // A module with a `path` is borrowed from another target, and is read there.
        if attributes
            .iter()
            .any(|it| is_test_only(it) || it.path().is_ident("path"))
        {
            continue;
        }
        let Item::Mod(child) = item else {
            module.items.extend(name.map(ToString::to_string));
            module.visit_item(item);
            continue;
        };
        let name = child.ident.to_string();
        let (folder, path) = (folder.join(&name), [&path[..], &[name]].concat());
        let file = folder.with_extension("rs");
        match &child.content {
            Some((_, items)) => add(modules, path, &folder, items)?,
            None if file.exists() => add(modules, path, &folder, &parse(&file)?)?,
            None => add(modules, path, &folder, &parse(&folder.join("mod.rs"))?)?,
        }
    }
    modules.insert(path, module);
    Ok(())
}

fn declaration(item: &Item) -> (Option<&syn::Ident>, &[Attribute]) {
    match item {
        Item::Const(it) => (Some(&it.ident), &it.attrs),
        Item::Enum(it) => (Some(&it.ident), &it.attrs),
        Item::Fn(it) => (Some(&it.sig.ident), &it.attrs),
        Item::Impl(it) => (None, &it.attrs),
        Item::Mod(it) => (Some(&it.ident), &it.attrs),
        Item::Static(it) => (Some(&it.ident), &it.attrs),
        Item::Struct(it) => (Some(&it.ident), &it.attrs),
        Item::Trait(it) => (Some(&it.ident), &it.attrs),
        Item::Type(it) => (Some(&it.ident), &it.attrs),
        Item::Use(it) => (None, &it.attrs),
        _ => (None, &[]),
    }
}

fn is_test_only(attribute: &Attribute) -> bool {
    let list = attribute.meta.require_list();
    list.is_ok_and(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test")
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let longer = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[name.to_string()]].concat(),
        };
        match tree {
            UseTree::Path(it) => self.add_use(&longer(&it.ident), &it.tree),
            UseTree::Group(it) => it.items.iter().for_each(|it| self.add_use(prefix, it)),
            UseTree::Name(it) => self.add_alias(None, longer(&it.ident)),
            UseTree::Rename(it) => self.add_alias(Some(it.rename.to_string()), longer(&it.ident)),
            UseTree::Glob(_) => {
                self.globs.push(prefix.to_vec());
                self.paths.insert(prefix.to_vec());
            }
        }
    }

    fn add_alias(&mut self, rename: Option<String>, path: Segments) {
        let name = rename.unwrap_or_else(|| path[path.len() - 1].clone());
        self.aliases.insert(name, path.clone());
        self.paths.insert(path);
    }

    /// The arguments of a macro have no syntax tree, so any names joined by `::` count as a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => {
                    path.push(name.to_string());
                    self.paths.insert(path.clone());
                }
                TokenTree::Ident(name) => path = vec![name.to_string()],
                TokenTree::Group(group) => self.add_paths_in(group.stream()),
                _ => path.clear(),
            }
            colons = 0;
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(
            path.segments
                .iter()
                .map(|it| it.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_paths_in(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
