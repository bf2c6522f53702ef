//! Model files.

use std::path::{Path, PathBuf};

use oneuron::{Model, Runner};
use oneuron_io::{ModelFile, Reading, Table, load_model, load_model_file, save_model, save_models, write_atomically};

use crate::support::{file, model};

#[test]
fn a_model_comes_back_bit_for_bit() {
    let ((_folder, path), model) = (file("old"), model(&["a \"b\"", "größe"]));
    save_model(&path, &model).unwrap();
    assert_eq!(load_model(&path).unwrap(), model);
}

#[test]
fn version_1_opens_and_damage_is_named() {
    let saved = r#"{"format": "oneuron-model", "version": 1, "activation": "silu", "features": ["a"], "coef": [2.5],
        "intercept": -1.0, "scale": 3.0, "offset": 0.5}"#;
    let load = |text: &str| {
        let (_folder, path) = file(text);
        load_model(path)
    };
    let Model { coef, intercept, scale, offset, .. } = load(saved).unwrap();
    assert_eq!([coef[0], intercept, scale, offset], [2.5, -1.0, 3.0, 0.5]);
    let damage = [
        ("[2.5]", "[2.5, 1]", "2 weights"),
        (": 1,", ": 9,", "version 9"),
        ("silu", "slu", "`silu`?"),
        ("}", "", "line 2"),
    ];
    for (before, after, words) in damage {
        assert!(load(&saved.replace(before, after)).unwrap_err().to_string().contains(words), "{words}");
    }
}

/// Each directory holds files that a release saved, beside what it predicted for `rows.csv`, with any bands at 90%.
/// Version 1 is that of commit cb18464, and version 2 that of 789d00e.
#[test]
fn every_kind_of_released_file_predicts_what_it_did() {
    for (version, expected_count) in [(1, 10), (2, 18)] {
        let directory = get_fixture_directory(version);
        let mut paths: Vec<PathBuf> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().unwrap() == "json");
        assert_eq!(paths.len(), expected_count);
        for path in paths {
            let actual =
                resave_and_predict(&path, Table::open(directory.join("rows.csv"), &Reading::default()).unwrap());
            let text = std::fs::read_to_string(path.with_extension("csv")).unwrap();
            let expected: Vec<f64> =
                text.lines().skip(1).flat_map(|line| line.split(',')).flat_map(str::parse).collect();
            assert_eq!(actual.len(), expected.len(), "{path:?}");
            for (actual, expected) in actual.into_iter().zip(expected) {
                assert!(
                    (actual - expected).abs() <= 1e-11 * (1.0 + expected.abs()),
                    "{path:?}: {actual}, not {expected}"
                );
            }
        }
    }
}

fn get_fixture_directory(version: u32) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/models/version{version}"))
}

/// Asserts that the file at `path` survives being saved again, and returns its predictions row after row.
fn resave_and_predict(path: &Path, table: Table) -> Vec<f64> {
    let runner = &Runner::default();
    let (_directory, copy) = file("");
    let rows = match load_model_file(path).unwrap() {
        ModelFile::One(model) => {
            save_model(&copy, &model).unwrap();
            assert_eq!((&load_model(copy).unwrap(), &model.assessment), (&*model, &None));
            table.map_rows(&model, &[], runner, |x| match model.uncertainty {
                Some(_) => Ok(model.bands(x, 0.9, runner)?.into_iter().map(|band| band.values().to_vec()).collect()),
                None => Ok(model.predict(x, runner)?.into_iter().map(|prediction| vec![prediction]).collect()),
            })
        }
        ModelFile::Many(models) => {
            save_models(&copy, &models).unwrap();
            assert!(matches!(load_model_file(copy).unwrap(), ModelFile::Many(loaded) if loaded == models));
            table.predict_many(&models, &[], runner)
        }
    };
    rows.unwrap().results.into_iter().flatten().flatten().collect()
}

#[test]
fn a_file_of_many_models_with_no_features_is_refused() {
    let text = std::fs::read_to_string(get_fixture_directory(2).join("many_links.json")).unwrap();
    let mut json: serde_json::Value = serde_json::from_str(&text).unwrap();
    json["template"]["rest"]["features"] = serde_json::json!([]);
    let (_directory, path) = file(json.to_string());
    assert!(load_model_file(path).err().unwrap().to_string().contains("no features"));
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let (folder, path) = file("old");
    let result = write_atomically(&path, |out| out.write_all(&[0; 1 << 20]).and(Err(std::io::Error::other("full"))));
    assert!(result.unwrap_err().to_string().contains("full"));
    assert_eq!((std::fs::read(path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}

#[test]
fn a_version_1_model_keeps_levels_that_would_now_be_merged_or_missing() {
    let saved = r#"{"format": "oneuron-model", "version": 1, "activation": "identity", "intercept": 0, "scale": 1, "offset": 0,
        "features": ["ok=True", "site=North", "site=north"], "coef": [1, 10, 20],
        "categories": [{"column": "ok", "levels": ["False", "True"]}, {"column": "site", "levels": ["?", "North", "north"]}]}"#;
    let (_folder, path) = file(saved);
    let model = load_model(path).unwrap();
    let (_folder, path) = file("ok,site\nTrue,North\nFALSE,north\n1,?\n0,NORTH\n");
    let runner = &Runner::default();
    let rows =
        Table::open(path, &Reading::default()).unwrap().map_rows(&model, &[], runner, |x| model.predict(x, runner));
    assert_eq!(rows.unwrap().results, [Some(11.0), Some(20.0), Some(1.0), None]);
}
