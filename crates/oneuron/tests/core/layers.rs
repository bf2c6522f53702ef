//! The modules of the crate import in one direction only.

use std::path::{Path, PathBuf};

/// A module may import only those before it. `docs/architecture.md` shows the same order.
const ORDER: [&str; 21] = [
    "wording",
    "error",
    "runner",
    "math",
    "formula",
    "data",
    "optimize",
    "model",
    "evaluator",
    "smoothing",
    "nuisance",
    "problem",
    "inference",
    "recovery",
    "diagnostics",
    "search",
    "fit",
    "selection",
    "batch",
    "shard_dispatch",
    "theory",
];

fn list_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| list_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The first word of each path that starts at the crate's root, outside comments and tests.
fn list_imports(code: &str) -> Vec<String> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String =
        code.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, " "]).collect();
    let take_word = |text: &str| text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let list_words = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group[..group.find('}').unwrap()].split(',').map(take_word).collect(),
        None => vec![take_word(rest)],
    };
    code.split("crate::").skip(1).flat_map(list_words).filter(|word: &String| !word.is_empty()).collect()
}

/// The module that defines a name which the root exports.
fn find_module(name: &str) -> &str {
    match name {
        "Error" | "Result" => "error",
        "Runner" => "runner",
        "Activation" => "formula",
        "Data" | "Matrix" | "Order" => "data",
        "Model" | "Spec" | "Status" => "model",
        "Options" => "problem",
        "Errors" => "inference",
        "Fit" | "infer" => "fit",
        _ if name.starts_with(char::is_uppercase) => "theory",
        module => module,
    }
}

#[test]
fn each_module_imports_only_earlier_ones() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let find_rank = |module: &str| {
        ORDER.iter().position(|known| *known == module).unwrap_or_else(|| panic!("`{module}` has no rank"))
    };
    let mut violations = Vec::new();
    for path in list_files(&root).iter().filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let relative = path.strip_prefix(&root).unwrap().with_extension("");
        let module = relative.iter().next().unwrap().to_str().unwrap();
        if ["lib", "testing"].contains(&module) || relative.ends_with("tests") {
            continue;
        }
        let imports = list_imports(&std::fs::read_to_string(path).unwrap());
        let upward_imports = imports.iter().filter(|name| find_rank(find_module(name)) > find_rank(module));
        violations.extend(upward_imports.map(|name| format!("{} imports {name}", relative.display())));
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
