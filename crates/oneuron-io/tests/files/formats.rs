//! One small table in every format, whole and damaged.

use std::path::PathBuf;

use ndarray::array;
use oneuron::{Activation, Model, Runner};
use oneuron_io::{Error, Reading, Table, load_model, save_model};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::support::*;

/// The files in `tests/formats`, which Python libraries wrote.
fn saved_tables() -> Vec<PathBuf> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn every_format_gives_the_same_rows() {
    // a, the days, the hours, the flag, the indicator of `red`, and y.
    let wanted = [[1.5, 0.0, 0.5, 1.0, 1.0, 2.0], [-2.25, 31.0, 6.0, 0.0, 0.0, 3.5], [4.0, 1.5, 23.75, 1.0, 1.0, 5.0]];
    assert_eq!(saved_tables().len(), 9);
    for path in saved_tables() {
        let found = dataset(std::fs::read(&path).unwrap());
        assert_eq!((rows(&found), found.left_out), (wanted.map(Vec::from).into(), 1), "{}", path.display());
    }
}

/// Whatever bytes are changed, cut or repeated, the answer is a value or an error. `ONEURON_FUZZ` sets the rounds.
#[test]
fn damaged_tables_models_and_formulas_never_panic() {
    let (folder, path) = file("");
    let (runner, mut rng) = (Runner::default(), ChaCha8Rng::seed_from_u64(0));
    let mut linked = Model::plain(&"exp(spline(-1, 1, 0, 1, 0.5, 2))".parse().unwrap(), vec![1.0]);
    linked.features = vec!["a".into()];
    save_model(&path, &linked).unwrap();
    let mut seeds = vec![
        std::fs::read(&path).unwrap(),
        b"Title\n# note\n;a;kind;y\n;[m];;\n1;1,5;\"u\";2\n2;NA;v;3\n3;2e1;u;4\n4;7;v;5\nTotal;;;\nEnd".to_vec(),
        b"1 2 3\r\n4 5 6\r\n".to_vec(),
        "a\tt\ty\n31/01/2024\t1:30:00\t1 234.5 €\n2024-02-01 10:00+01:00\t1 day, 0:00:01\t(2) €\n".into(),
        npy(&array![[1.0, 2.0], [3.0, f64::NAN]]),
        b"max(hermite(3), -z^2/swish(2, z)) + sqrt(abs(1e3*z))**-0.5".to_vec(),
    ];
    for path in saved_tables() {
        seeds.push(std::fs::read(path).unwrap());
    }
    let rounds = std::env::var("ONEURON_FUZZ").map_or(4000, |rounds| rounds.parse().unwrap());
    let keep = ["y".into()];
    let mut accepted = 0;
    for seed in seeds.iter().cycle().take(rounds) {
        let mut bytes = seed.clone();
        for _ in 0..rng.random_range(1..5) {
            let (at, other) = (rng.random_range(0..bytes.len()), rng.random_range(0..bytes.len()));
            match rng.random_range(0..4) {
                0 => bytes[at] = rng.random(),
                1 => bytes[at] = bytes[other],
                2 => drop(bytes.drain(at.max(1)..bytes.len().min(at + 6))),
                _ => drop(bytes.splice(at..at, bytes[other..bytes.len().min(other + 9)].to_vec())),
            }
        }
        std::fs::write(&path, &bytes).unwrap();
        let table = || Table::open(folder.path().join("table"), &Reading::default());
        let outcomes = [
            table().and_then(|table| table.dataset(&"y".into(), &runner)).map(|it| it.notes().len()),
            table()
                .and_then(|table| table.map_rows(&linked, &keep, &runner, |x| linked.predict(x, &runner)))
                .map(|it| it.results.len()),
            load_model(&path).map(|model| model.curve(&[-9.0, 0.3]).len()),
            String::from_utf8_lossy(&bytes)
                .parse::<Activation>()
                .map(|it| it.shape().breaks.len())
                .map_err(Error::from),
        ];
        // That is the message of a panic that was caught, which only the decoders of other crates may raise.
        let is_caught = |error: &Error| error.to_string().ends_with("the data are damaged");
        let is_own = str::from_utf8(seed).is_ok() || seed[1..].starts_with(b"NUMPY");
        assert!(!is_own || !outcomes.iter().any(|it| it.as_ref().is_err_and(is_caught)), "{bytes:?}");
        accepted += usize::from(outcomes.iter().any(Result::is_ok));
    }
    assert!(accepted > rounds / 20);
}
