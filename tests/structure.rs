//! The rules of `docs/architecture.md` that the compiler does not enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::repository;

/// A module's path from its crate's root.
type Module = Vec<String>;

/// The paths that each module imports.
type Imports = BTreeMap<Module, Vec<Vec<String>>>;

#[test]
fn core_serves_no_http_and_the_gateway_reaches_nothing_by_itself() {
    for (name, unwanted) in
        [("core", ["axum", "rmcp", "maud", "hyper"]), ("gateway", ["-ops", "sqlx", "tonic", "reqwest"])]
    {
        let manifest = std::fs::read_to_string(repository().join(name).join("Cargo.toml")).unwrap();
        assert_eq!(unwanted.iter().find(|dependency| manifest.contains(*dependency)), None, "in {name}");
    }
}

/// A module and its own children may import each other, since together they are one part.
#[test]
fn no_modules_import_each_other_in_a_cycle() {
    let sources = repository().read_dir().unwrap().map(|entry| entry.unwrap().path().join("src"));
    let mut arrows_seen = 0;
    for source in sources.filter(|source| source.is_dir()) {
        let mut imports = Imports::new();
        read_modules(&source, &[], &mut imports);
        let mut arrows = arrows_between_siblings(&imports);
        arrows_seen += arrows.len();
        // An arrow of a cycle has one before it and one after it.
        while let Some(loose) = arrows.iter().find(|(from, to)| {
            !arrows.iter().any(|(next, _)| next == to) || !arrows.iter().any(|(_, last)| last == from)
        }) {
            arrows.remove(&loose.clone());
        }
        assert!(arrows.is_empty(), "{}: {arrows:?}", source.display());
    }
    assert!(arrows_seen > 100);
}

fn read_modules(folder: &Path, module: &[String], imports: &mut Imports) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if ["mod", "lib", "main"].contains(&&*name) { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() {
            read_modules(&path, &own, imports);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let file = syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap();
            let trees = file
                .items
                .iter()
                .filter_map(|item| if let syn::Item::Use(import) = item { Some(&import.tree) } else { None });
            imports.insert(own, trees.flat_map(paths_of).collect());
        }
    }
}

fn paths_of(tree: &syn::UseTree) -> Vec<Vec<String>> {
    match tree {
        syn::UseTree::Path(path) => {
            paths_of(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        syn::UseTree::Name(syn::UseName { ident }) | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
            vec![vec![ident.to_string()]]
        }
        syn::UseTree::Glob(_) => vec![Vec::new()],
        syn::UseTree::Group(group) => group.items.iter().flat_map(paths_of).collect(),
    }
}

/// The module that defines what a path names, through any re-exports. `None` for another crate's.
fn resolve(imports: &Imports, from: &Module, path: &[String]) -> Option<Module> {
    let mut at = from.clone();
    for (index, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if imports.contains_key(&child) => at = child,
            _ if index == 0 => return None,
            _ => {
                let re_export = imports[&at].iter().find(|other| other.last() == Some(step));
                return re_export.map_or(Some(at.clone()), |other| resolve(imports, &at, other));
            }
        }
    }
    Some(at)
}

fn arrows_between_siblings(imports: &Imports) -> BTreeSet<(String, String)> {
    let arrow = |from: &Module, path: &Vec<String>| {
        let to = resolve(imports, from, path)?;
        let fork = from.iter().zip(&to).position(|(one, other)| one != other)?;
        Some((from[..=fork].join("/"), to[..=fork].join("/")))
    };
    imports.iter().flat_map(|(from, paths)| paths.iter().filter_map(move |path| arrow(from, path))).collect()
}
