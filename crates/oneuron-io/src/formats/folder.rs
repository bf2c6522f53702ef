//! The Parquet files of a folder, and the columns that the names of its subfolders hold.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use oneuron::wording::quoted;
use percent_encoding::percent_decode_str;

use crate::error::{Fault, fault};

/// The most folders that may lie one within another.
const DEEPEST: usize = 16;
/// Such a table keeps the files of rows that were overwritten or deleted. Only its log says which are current.
const LOGS: [(&str, &str); 3] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi"), ("metadata", "Iceberg")];

pub(super) struct Member {
    pub path: PathBuf,
    /// The key and the value of each `key=value` folder above it. A missing value is empty.
    pub partition: Vec<(String, String)>,
}

/// The file itself, or the Parquet files in the folder in natural order. A note names any other files there.
pub(super) fn members(path: &Path, notes: &mut Vec<String>) -> Result<Vec<Member>, Fault> {
    let mut members = Vec::new();
    let mut others = Vec::new();
    if path.is_dir() {
        visit(path, &[], DEEPEST, &mut members, &mut others)?;
    } else {
        members.push(Member { path: path.into(), partition: Vec::new() });
    }
    if !others.is_empty() {
        notes.push(format!("Passed over, for being no Parquet files: {}.", quoted(&others)));
    }
    Ok(members)
}

fn visit(
    folder: &Path,
    partition: &[(String, String)],
    depth_left: usize,
    members: &mut Vec<Member>,
    others: &mut Vec<String>,
) -> Result<(), Fault> {
    let depth_left = depth_left.checked_sub(1).ok_or_else(|| fault!("the folders lie more than {DEEPEST} deep"))?;
    if let Some((_, kind)) = LOGS.iter().find(|(log, _)| folder.join(log).is_dir()) {
        return Err(fault!("this is a {kind} table, whose folder may hold outdated rows; export it as Parquet"));
    }
    let mut paths: Vec<PathBuf> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_, Fault>>()?;
    alphanumeric_sort::sort_path_slice(&mut paths);
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.') || name.starts_with('_') && !name.contains('=') {
            continue;
        } else if path.is_dir() {
            let partition: Vec<_> = partition.iter().cloned().chain(key_and_value(&name)).collect();
            visit(&path, &partition, depth_left, members, others)?;
        } else if is_parquet(&path)? {
            members.push(Member { path, partition: partition.into() });
        } else {
            others.push(name);
        }
    }
    Ok(())
}

fn key_and_value(name: &str) -> Option<(String, String)> {
    let (key, value) = name.split_once('=')?;
    let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
    Some([key, value].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned()).into())
}

/// Whether a file starts as Parquet does. One that is only named so counts too, so that its damage is reported.
pub fn is_parquet(path: &Path) -> std::io::Result<bool> {
    let mut magic = Vec::new();
    if path.is_file() {
        File::open(path)?.take(4).read_to_end(&mut magic)?;
    }
    let is_named_so =
        path.extension().is_some_and(|end| ["parquet", "parq", "pq"].iter().any(|it| end.eq_ignore_ascii_case(it)));
    Ok(magic == b"PAR1" || is_named_so && !magic.is_empty())
}
