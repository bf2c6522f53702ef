//! The command, run as a user runs it.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const CONCRETE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/concrete.csv");

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::copy(CONCRETE, folder.path().join("concrete.csv")).unwrap();
        Self(folder)
    }

    /// The exit status, standard output and standard error.
    fn run(&self, line: &str) -> (i32, String, String) {
        let done =
            Command::new(env!("CARGO_BIN_EXE_oneuron")).args(line.split(' ')).current_dir(&self.0).output().unwrap();
        (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let (status, output, errors) = self.run(line);
        assert_eq!(status, 0, "{errors}");
        output
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{line} --json"))).unwrap()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }
}

#[track_caller]
fn assert_near(found: &Value, wanted: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - wanted).abs() <= tolerance, "{found} is not {wanted}");
}

#[test]
fn the_example_prints_a_summary() {
    let folder = Folder::new();
    let summary = folder.output("fit concrete.csv --target y --activation silu");
    assert!(["silu(x·w", "cement", "R²", "converged"].iter().all(|words| summary.contains(words)), "{summary}");
    // The linear fit of this table is well known.
    let linear = folder.json("fit concrete.csv --target y --activation identity");
    assert_near(&linear["r2"], 0.6155, 1e-4);
    assert_near(&linear["coef"][0], 0.1198, 1e-4);
}

#[test]
fn generated_data_give_back_their_truth_in_each_format() {
    let folder = Folder::new();
    for format in ["csv", "npy", "npz"] {
        folder.output(&format!("generate gelu --dim 4 --intercept -0.3 --scale 2 --seed 5 -o data.{format}"));
        let truth: Value = serde_json::from_str(&folder.read("data.truth.json")).unwrap();
        let fit = folder.json(&format!("fit data.{format} --target y -a gelu"));
        assert!(fit["status"] == "exact" && fit["rows"] == 1000 && fit["features"] == truth["features"]);
        (0..4).for_each(|j| assert_near(&fit["coef"][j], truth["coef"][j].as_f64().unwrap(), 1e-10));
    }
    let (table, predictions) = (folder.read("data.csv"), folder.output("predict data.truth.json data.npz"));
    assert!(table.lines().skip(1).map(|line| line.rsplit(',').next().unwrap()).eq(predictions.lines().skip(1)));
}

#[test]
fn predict_matches_columns_by_name() {
    let folder = Folder::new();
    folder.write("line.csv", "a,b,y\n1,0,2\n0,1,-1\n1,1,1\n2,5,-1\n3,1,5\n");
    folder.write("new.csv", "b,label,a\n10,first,100\n");
    folder.output("fit line.csv --target y -a identity -o model.json");
    folder.output("predict model.json new.csv -o out.csv");
    let prediction = folder.read("out.csv").strip_prefix("prediction\n").unwrap().trim().parse::<f64>().unwrap();
    assert_near(&prediction.into(), 190.0, 1e-10);
}

#[test]
fn exit_statuses_tell_failures_apart_and_outputs_survive() {
    let folder = Folder::new();
    folder.write("kept.json", "kept");
    folder.write("few.csv", "a,b,y\n1,2,3\n2,1,5\n");
    let cases = [
        ("fit nowhere.csv --target y -o kept.json", 1, "cannot read nowhere.csv"),
        ("fit concrete.csv --target cemnt -o kept.json", 1, "did you mean `cement`"),
        ("fit concrete.csv --target y -a 2*slu(z) -o kept.json", 1, "2*slu(z)\n    ^^^"),
        ("fit concrete.csv --target y -o ./concrete.csv", 1, "is an input"),
        ("fit concrete.csv --target y -o no/model.json", 1, "cannot write no/model.json"),
        ("predict kept.json concrete.csv", 1, "kept.json: not a model file"),
        ("fit concrete.csv", 2, "--target"),
        ("fit few.csv --target y -a silu", 3, "cannot test"),
    ];
    for (line, wanted, words) in cases {
        let (status, _, errors) = folder.run(line);
        assert!(status == wanted && errors.contains(words), "{line}: {status}, {errors}");
    }
    assert_eq!(folder.read("kept.json"), "kept");
}

#[test]
fn analyze_opens_with_verdicts_and_compares() {
    let folder = Folder::new();
    assert!(folder.output("analyze sin(2*z)").lines().nth(2).unwrap().contains("Fails. The flow stops at 0.198"));
    let analysis = folder.json("analyze relu --dim 7 --order 3");
    assert_eq!((analysis["q1"].as_f64(), analysis["zero_start_converges"].as_bool()), (Some(0.0), Some(true)));
    assert_eq!(analysis["hermite"].as_array().unwrap().len(), 4);
    assert_eq!(folder.json("analyze relu abs")["analyses"][1]["information_exponent"], 2);
    let (status, _, errors) = folder.run("analyze 1/z");
    assert!(status == 1 && errors.contains("pole"), "{errors}");
}

#[test]
fn trajectories_and_cells_are_saved_as_tables() {
    let folder = Folder::new();
    let run = folder.json("simulate silu --dim 5 --points 11 -o run.csv");
    let table = folder.read("run.csv");
    assert!(
        table.starts_with("time,risk,distance,overlap,norm,population_risk,") && table.contains(",distance_bound\n")
    );
    assert_eq!(table.lines().count() - 1, run["time"].as_array().unwrap().len());

    let sweep = folder.json("sweep --dims 5 --ratios 20 --trials 4 -o cells.csv tanh");
    let table = folder.read("cells.csv");
    let [header, row] = [0, 1].map(|line| table.lines().nth(line).unwrap().split(','));
    assert_eq!(header.clone().count(), sweep["cells"][0].as_object().unwrap().len());
    for (name, cell) in header.zip(row) {
        let wanted = &sweep["cells"][0][name];
        assert_eq!(wanted.as_f64(), cell.parse().ok(), "{name}");
        assert!(wanted.as_str().is_none_or(|text| text == cell), "{name}");
    }
}

#[test]
fn reports_stand_alone_and_keep_names_as_text() {
    let folder = Folder::new();
    folder.write("odd.csv", "<script>$x$,y\n1,2\n2,4.1\n3,5.9\n4,8\n5,10.2\n");
    for line in
        ["fit odd.csv --target y -a identity", "analyze abs", "simulate tanh -d 5", "sweep gelu -d 5 --trials 3"]
    {
        folder.output(&format!("{line} --report report.html"));
        let page = folder.read("report.html").replace("http://www.w3.org/", "");
        assert!(page.matches("<svg viewBox").count() >= 3, "{line}");
        assert!(["<script", "http", "NaN", "\"inf"].iter().all(|banned| !page.contains(banned)), "{line}");
    }
    folder.output("fit odd.csv --target y -a identity --report sheet.svg");
    assert!(folder.read("sheet.svg").contains("&lt;script&gt;$x$"));
    assert_eq!(folder.run("analyze relu --report report.txt").0, 2);
}

#[test]
fn the_report_of_a_million_rows_is_small() {
    let folder = Folder::new();
    folder.output("generate silu -n 1000000 -d 2 --noise 0.1 -o big.npy");
    folder.output("fit big.npy --target y -a silu --report fit.html");
    assert!(folder.read("fit.html").len() < 2_000_000);
}

#[test]
fn one_command_redraws_the_paper() {
    let folder = Folder::new();
    folder.output("paper");
    for name in ["1", "2-left", "2-right", "3", "4"] {
        assert!(folder.read(&format!("figures/figure-{name}.svg")).contains(&format!("Figure {}", &name[..1])));
        assert!(
            std::fs::read(folder.0.path().join(format!("figures/figure-{name}.png"))).unwrap().starts_with(b"\x89PNG")
        );
    }
}

#[test]
fn a_peak_is_shown_by_its_centre_and_width() {
    let folder = Folder::new();
    let row = |x: f64| format!("{x},{}\n", 80.0 + 900.0 * (-((x - 32.5) / 6.0).powi(2)).exp());
    folder.write("peak.csv", &format!("nm,y\n{}", (0..70).map(f64::from).map(row).collect::<String>()));
    let summary = folder.output("fit peak.csv --target y -a exp(-z^2)");
    assert!(summary.contains("(nm − 32.5) / 6\n"), "{summary}");
    let named = folder.json("fit peak.csv --target y -a Gaussian");
    assert_near(&named["parameters"]["sigma"]["estimate"], 6.0 / 2_f64.sqrt(), 1e-9);
}

#[test]
fn commas_part_activations_only_outside_brackets() {
    let ranked = Folder::new().json("fit concrete.csv --target y -a tanh,max(z,0)");
    let mut names: Vec<_> =
        ranked["comparison"].as_array().unwrap().iter().map(|it| it["activation"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["linear", "max(z,0)", "tanh"]);
}

#[test]
fn a_generated_sum_is_found_again_with_its_number_of_peaks() {
    let folder = Folder::new();
    folder
        .output("generate lorentzian;line --neurons 3 --span 400:700 -p center_2=500 -n 300 --noise 0.02 -o peaks.csv");
    let found =
        folder.json("fit peaks.csv --target y -a lorentzian;line --neurons auto -o model.json --report fit.svg");
    assert_eq!(found["comparison"][0]["neurons"], 3);
    assert_near(&found["parameters"]["center_2"]["estimate"], 500.0, 1.0);
    assert!(folder.read("fit.svg").contains("term 3"));

    let predictions = |model: &str| -> Vec<f64> {
        folder.output(&format!("predict {model} peaks.csv")).lines().skip(1).map(|it| it.parse().unwrap()).collect()
    };
    let truth = predictions("peaks.truth.json");
    assert!(predictions("model.json").iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 0.03));
}

#[test]
fn a_standard_curve_is_read_backwards() {
    let folder = Folder::new();
    let row = |dose: f64| format!("{dose},{}\n", 0.1 + 2.0 * dose / (3.0 + dose) + 1e-3 * (7.0 * dose).sin());
    folder.write("plate.csv", &format!("dose,od\n{}", [0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0].map(row).concat()));
    folder.write("samples.csv", "od\n1.1\n");
    folder.output("fit plate.csv --target od -a hill -o model.json");
    let read = folder.output("predict model.json samples.csv --inverse");
    let ends: Vec<f64> =
        read.strip_prefix("dose,low,high\n").unwrap().trim().split(',').map(|it| it.parse().unwrap()).collect();
    assert!(ends[1] < ends[0] && ends[0] < ends[2] && ends.iter().all(|end| (end - 3.0).abs() < 0.02), "{read}");
}
