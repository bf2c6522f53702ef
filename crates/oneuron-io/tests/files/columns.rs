//! What the columns mean.

use oneuron::Runner;
use oneuron_io::{Reading, Selection, Table};

use crate::support::*;

fn first_column(text: &str) -> Vec<f64> {
    rows(&dataset(text)).iter().map(|row| row[0]).collect()
}

#[test]
fn a_column_settles_how_its_numbers_are_written() {
    assert_eq!(first_column("a,y\n\"1,279.55\",1\n\"2,000\",2\n−0.047,3\n"), [1279.55, 2000.0, -0.047]);
    assert_eq!(first_column("a;y\n1.279,55;1\n2.000;2\n"), [1279.55, 2000.0]);
    assert_eq!(first_column("a\ty\n1 279.55\t1\n12\t2\n"), [1279.55, 12.0]);
    assert_eq!(first_column("a,y\n10 mg,1\n0,2\n2.5 mg,3\n"), [10.0, 0.0, 2.5]);
    assert_refused("a;y\n1.234;1\n5.678;2\n", "line 2, column `a`: `1.234` is ambiguous");
    assert_refused("a\ty\n1,234\t1\n5,678\t2\n", "line 2, column `a`: `1,234` is ambiguous");
    assert_refused("a,y\n120,1\n12o,2\n130,3\n", "line 3, column `a`: `12o` is not a number");
}

#[test]
fn other_columns_or_later_rows_settle_the_rest() {
    assert_eq!(first_column("a;y\n1.234;1.5\n5.678;2\n"), [1.234, 5.678]);
    assert_eq!(first_column("a;y\n1.234;1,5\n5.678;2\n"), [1234.0, 5678.0]);
    let many = "1.234;1\n".repeat(300_000);
    assert_eq!(first_column(&format!("a;y\n{many}0.5;2\n"))[0], 1.234);
    assert_eq!(first_column(&format!("a;y\n{many}0,5;2\n"))[0], 1234.0);
    let many = "02/01/2024,1\n".repeat(300_000);
    assert_eq!(first_column(&format!("a,y\n{many}31/01/2024,2\n")).last(), Some(&29.0));
}

#[test]
fn dates_are_days_and_durations_are_hours() {
    let model = fitted(&dataset("day,t,y\n2023-01-03,0:30:00,1\n2023-01-01,2:00:00,2\n2023-02-01,26:15:00,4\n"));
    assert_eq!(model.clocks["day"].to_string(), "days since 2023-01-01");
    let later = inputs("t,day\n1 days 00:30:00,1 Jul 2023\n0:00:36,2022-12-31T14:00:00+02:00\n", &model).unwrap();
    assert_eq!(later.results, [Some(vec![181.0, 24.5]), Some(vec![-0.5, 0.01])]);
    let serial = inputs("t,day\n0:30:00,45108\n", &model).err().unwrap().to_string();
    assert!(serial.contains("`day` holds numbers, but the model needs dates"), "{serial}");
}

#[test]
fn an_unsure_date_is_refused_until_its_order_is_given() {
    let text = "day,y\n01/02/2024,1\n01/03/2024,2\n";
    assert_refused(text, "line 2, column `day`: `01/02/2024` is ambiguous, since the day or the month");
    for (day_first, days) in [(true, 29.0), (false, 1.0)] {
        let reading = Reading { day_first: Some(day_first), ..Reading::default() };
        assert_eq!(rows(&dataset_with(text, &reading, &"y".into()).unwrap())[1][0], days);
    }
    assert_refused(
        "day,y\n13/01/2024,1\n01/14/2024,2\n",
        "line 3, column `day`: `01/14/2024` is not written as `13/01/2024`",
    );
    assert_refused("t,y\n59:30,1\n1:02:10,2\n", "write each as h:mm:ss");
    assert_refused("x,y\n1,2024-01-01\n2,2024-01-02\n", "can only be inputs");
}

#[test]
fn spellings_of_one_label_are_merged_with_a_note() {
    let found = dataset("site,y\nNorth,1\nnorth,2\nNorth,3\nZürich,4\nZu\u{308}rich,5\n");
    assert_eq!(fitted(&found).features, ["site=Zürich"]);
    assert_noted(found.notes(), "`north` as `North`");
    let selection = Selection { categorical: vec!["k".into()], .."y".into() };
    let found = dataset_with("k,y\n3,1\n3.0,2\n3,2\n4,3\n", &Reading::default(), &selection).unwrap();
    assert_eq!(fitted(&found).features, ["k=4"]);
    assert_noted(found.notes(), "`3.0` as `3`");
    assert_eq!(fitted(&dataset("k,y\nA,1\n3,2\nB,3\n3.0,5\nA,4\n")).features, ["k=A", "k=B"]);
}

#[test]
fn a_new_label_costs_only_its_row() {
    let model = fitted(&dataset("kind,y\nblue,1\ngreen,2\nblue,3\nred,NA\n"));
    assert_eq!(model.categories[0].levels, ["blue", "green"]);
    let mapped = inputs("kind\nGREEN\ngren\nblue\n", &model).unwrap();
    assert_eq!(mapped.results, [Some(vec![1.0]), None, Some(vec![0.0])]);
    assert_noted(
        &mapped.notes,
        "line 3: column `kind` has the level `gren`, which the fit never saw; did you mean `green`",
    );
}

#[test]
fn true_and_false_are_one_and_zero() {
    assert_eq!(rows(&dataset("ok,y\nTrue,FALSE\nfalse,true\n")), [[1.0, 0.0], [0.0, 1.0]]);
    assert_eq!(fitted(&dataset("ok,y\ntrue,1\nfalse,2\nunsure,3\n")).features, ["ok=true", "ok=unsure"]);
}

#[test]
fn marks_for_missing_values_are_counted() {
    let text = "a,ion,y\n?,K,1\n#DIV/0!,K,2\n-,K,2\n-200.0,K,3\n1,Na,4\n2,K,5\n3,n.d.,6\n";
    assert_eq!(dataset(text).left_out, 3);
    let reading = Reading { missing: vec!["-200".into(), "n.d.".into()], ..Reading::default() };
    let found = dataset_with(text, &reading, &"y".into()).unwrap();
    assert_eq!(rows(&found), [[1.0, 1.0, 4.0], [2.0, 0.0, 5.0]]);
    assert_noted(found.notes(), "5 row(s) with a missing value were left out: `a` lacks 4, `ion` lacks 1");
}

#[test]
fn columns_that_are_no_inputs_are_left_out_with_a_note() {
    let found = dataset("rownames,a,empty,Y\n1,5,,2\n2,7,NA,3\n3,8,,5\n");
    assert_eq!(rows(&found), [[5.0, 2.0], [7.0, 3.0], [8.0, 5.0]]);
    for words in ["`rownames` numbers the rows", "holding no values: `empty`", "`Y` is taken for `y`"] {
        assert_noted(found.notes(), words);
    }
    assert_eq!(fitted(&dataset("day,a,y\n1,5,2\n2,7,3\n3,8,5\n")).features, ["day", "a"]);
    assert_eq!(fitted(&dataset("index,a,y\n1,5,2\n4,7,3\n3,8,5\n")).features, ["index", "a"]);
}

#[test]
fn thousands_of_labels_stay_sparse() {
    let line = |i: usize| format!("site {},{},{}\n", i % 2000, i % 7, (i % 2000) % 13 + 2 * (i % 7));
    let text = format!("site,x,y\n{}", (0..20_000).map(line).collect::<String>());
    let found = dataset(&text);
    assert_eq!(found.data().unwrap().inputs().row_length(), 2);
    let model = fitted(&found);
    let (_folder, path) = file("x,site\n3,site 1999\n");
    let runner = &Runner::default();
    let mapped =
        Table::open(path, &Reading::default()).unwrap().map_rows(&model, &[], runner, |x| model.predict(x, runner));
    assert!((mapped.unwrap().results[0].unwrap() - 16.0).abs() < 1e-6);
}
