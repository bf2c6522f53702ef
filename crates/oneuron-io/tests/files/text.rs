//! Finding the table in a text.

use ndarray::{Array2, ShapeBuilder, array};
use oneuron_io::{Reading, Selection};

use crate::support::*;

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "a,größe,y\n1.5,-2,3\n4,5e-1,6\n7,8,9.25\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = clean.chars().map(|letter| letter as u8).collect();
    let texts = [
        clean.into(),
        clean.trim_end().into(),
        format!("\u{feff}{clean}"),
        format!("Trial 7\n\n# at 20 °C, dry\n{clean}\n,,\n"),
        format!("# {clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n"),
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        clean.replace(',', "   "),
        clean.replace(',', " , "),
        "n, note, a, größe\n1, \"\", 1.5, -2\n2, \"p, q\", \"4\", 5e-1\n3, r, 7, 8\n".into(),
        "\"\",\"a\",\"größe\",\"note\"\n\"1\",1.5,-2,\"x,\ny\"\n\"2\",4,5e-1,\n\"3\",7,8,#N/A\n".into(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16, latin]) {
        let found = read(&content, &["größe", "a"]).map_err(|error| error.to_string());
        assert_eq!(found, Ok(vec![-2.0, 1.5, 0.5, 4.0, 8.0, 7.0]), "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn without_names_columns_match_by_position() {
    let wanted = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let by_column = Array2::from_shape_vec((3, 2).f(), vec![1_f32, 3.0, 5.0, 2.0, 4.0, 6.0]).unwrap();
    for content in [b"1,2\n3,4\n5,6\n".to_vec(), npy(&array![[1_i32, 2], [3, 4], [5, 6]]), npy(&by_column)] {
        assert_eq!(read(&content, &["a", "b"]).unwrap(), wanted);
        assert!(read(&content, &["x0"]).unwrap_err().to_string().contains("it has 2"));
    }
    assert_eq!(read("a,b\n1,2\n3,4\n5,6\n", &["x0", "x1"]).unwrap(), wanted);
    assert_eq!(read("speed m/s\n1\n2\n", &["x0"]).map_err(|error| error.to_string()), Ok(vec![1.0, 2.0]));
}

#[test]
fn a_long_table_keeps_its_order_and_its_line_numbers() {
    let rows: String = (0..400_000).map(|i| format!("{i},\"two\r\nlines\"\r\n")).collect();
    assert!(read(format!("a,b\r\n{rows}"), &["a"]).unwrap().into_iter().eq((0..400_000).map(f64::from)));
    let error = read(format!("a,b\r\n{rows}x,y\r\n"), &["a"]).unwrap_err();
    assert!(error.to_string().contains("line 800002, column `a`"), "{error}");
}

#[test]
fn a_bad_table_gets_a_sentence_with_the_place() {
    let whole = npy(&array![[1.0, 2.0], [3.0, 4.0]]);
    let cases: [(&[u8], &str); 17] = [
        (b"a,y\n1,2\n3,abc\n", "line 3, column `y`: `abc` is not a number"),
        (b"a,y\nabc,2\n3,4\n", "line 2, column `a`: `abc` is not a number"),
        (b"a,y\n1,2\nERROR\n3,4\n5,6\n", "line 3, `ERROR`, is no row"),
        (b"a,y\n1,NaN\n3,\n", "no rows without a missing value: `y` lacks 2"),
        (b"a,y\n1,2\n1e999,4\n", "line 3, column `a`: `1e999` is not a finite number"),
        (b"a,b,y\n1,2\n1,2,3\n4,5,6\n", "line 2 has 2 cell(s)"),
        (b"a,y\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cell(s)"),
        (b"a,yy\n1,2\n", "no column `y`; did you mean `yy`?"),
        (b"time (s) y weight w\n1 2 3\n4 5 6\n", "line 2 has 3 cell(s)"),
        (b"%PDF-1.7\n\x00\x01\x02 obj\n\x00stream", "this is no table"),
        (b"a,y,k\n1,2,u\n3,4,\"u\n5,6,u\n", "line 3 opens a quote that is never closed"),
        (b"a,a,y\n1,2,3\n", "two columns are named `a`"),
        (b"y\n1\n2\n", "no column to predict from"),
        (b"a,y\n", "no row"),
        (b"", "no row"),
        (&whole[..whole.len() - 1], "cut short"),
        (&whole[..20], "header is damaged"),
    ];
    for (content, words) in cases {
        assert_refused(content, words);
    }
}

const ROWS: [[f64; 2]; 4] = [[1.5, 2.0], [2.5, 4.0], [3.5, 7.0], [4.5, 8.0]];

#[test]
fn the_table_is_found_among_other_lines() {
    let body = |mark: &str| ROWS.map(|[x, y]| format!("{x}{mark}{y}\n")).concat();
    let (commas, tabs, spaces) = (body(","), body("\t"), body("   "));
    let settings: String = (0..2000).map(|k| format!("Setting {k},{k}.5,,\n")).collect();
    let texts = [
        format!("Export\n+++++\nScans: 50\nGain:\t4\n>>>>>Start<<<<<\n{tabs}>>>>>End of data<<<<<\n"),
        format!("Instrument: X1\0\0\0\0\nx   ;y\n[nm]   ;[%]\n\n{}\0\0", body(";")),
        format!("Operator,Alice\nx,y\n{commas}"),
        format!("x,y\nnm,counts\n{commas}"),
        format!("Input,Output\nx,y\n---,---\n{commas}\nSource: a survey, 2020\n"),
        format!(
            "Model: y = b1*(1-exp[-b2*x]) + e\n  b1 = 500  250  2.38E+02\n  b2 = 0.1  0.5  5.50E-04\n\nData:  x  y\n{spaces}"
        ),
        format!("# made by a script\n# x y\n{spaces}# the end\n"),
        format!("x [nm]  y\n{spaces}"),
        format!(",x,y\n{}\n,,\nResults,,\n,,3\n,A,0.5\n", ROWS.map(|[x, y]| format!(",{x},{y}\n")).concat()),
        format!("x y\n{}", ROWS.map(|[x, y]| format!("row{x} {x} {y}\n")).concat()),
        format!("sep=;\nx;y\n{}", body(";")),
        format!("```\nx,y\n{commas}```\n"),
        format!("x,y\n{commas}Total,21\n"),
        "x,y\n1.5,2\nx,y\n2.5,4\n3.5,7\n4.5,8\n".into(),
        format!("x,y\n{commas}\nResults\nwell,peak\n1,2\n"),
        format!("{settings}\n,x,y,\n{}", ROWS.map(|[x, y]| format!(",{x},{y},\n")).concat())
            .replace(",,\n", ",,,,,,\n"),
    ];
    for text in texts {
        assert_eq!(rows(&dataset(&text)), ROWS, "{text:.300}");
    }
}

#[test]
fn what_is_passed_over_below_the_header_is_noted() {
    let cases = [
        ("x,y\nn.d.,n.d.\n1,2\n3,4\n", "Line 2 is taken for the units"),
        ("x,y\n1,2\n3,4\nEND\n", "ends before line 4, `END`"),
        ("id,x,y\nfirst,1,2\nfirst,3,4\nTotal,4,6\n", "Line 4 starts with `total`"),
        ("x,y\n1,2\n# warm\n3,4\nx,y\n", "2 comment(s) or repeated header(s)"),
        (",x,y\n0,1,2\n1,3,4\n", "`column 1` labels the rows"),
    ];
    for (text, words) in cases {
        let found = dataset(text);
        assert_eq!(rows(&found), [[1.0, 2.0], [3.0, 4.0]]);
        assert_noted(found.notes(), words);
    }
    assert_eq!(rows(&dataset("kind,y\nmean,1\nmedian,2\nmedian,3\nmean,4\n")).len(), 4);
}

#[test]
fn a_line_of_numbers_is_the_header_only_if_it_names_the_columns() {
    let years = dataset_with("kind,1990,2000\nA,1,2\nB,3,4\n", &Reading::default(), &"2000".into()).unwrap();
    assert_eq!(rows(&years), [[1.0, 0.0, 2.0], [3.0, 1.0, 4.0]]);
    assert_eq!(rows(&dataset("0,1\n1,0.5\n")), [[0.0, 1.0], [1.0, 0.5]]);
    let from_pandas = dataset_with("0,1\n3,4\n5,6\n", &Reading::default(), &"1".into()).unwrap();
    assert_eq!(rows(&from_pandas), [[3.0, 4.0], [5.0, 6.0]]);
}

#[test]
fn units_are_kept_and_compared() {
    let model = fitted(&dataset("Wave;y\n[nm];(%)\n1;2\n2;4\n3;7\n"));
    assert_eq!([&model.units["Wave"], &model.units["y"]], ["nm", "%"]);
    assert_noted(&inputs("Wave\n[µm]\n1\n2\n", &model).unwrap().notes, "in µm here, but was in nm");
    let volts = dataset_with("I,V\nA,V\n1,2\n3,4\n", &Reading::default(), &"V".into()).unwrap();
    assert_eq!(fitted(&volts).features, ["I"]);
}

#[test]
fn a_line_with_all_its_cells_is_no_comment() {
    let numbered = dataset("#,a,y,b\n7,1,2,3\n9,4,5,6\n");
    assert_eq!(rows(&numbered), [[7.0, 1.0, 3.0, 2.0], [9.0, 4.0, 6.0, 5.0]]);
    assert_eq!(rows(&dataset("lot,y\n#1,5\n#2,6\n#1,7\n")), [[0.0, 5.0], [1.0, 6.0], [0.0, 7.0]]);
    assert_eq!(rows(&dataset("lot,y\n#1,5\n#1,6\n#1,6\nB,7\n")).len(), 4);
    assert_eq!(dataset("a,y\n#DIV/0!,5\n1,6\n2,7\n").left_out, 1);
}

#[test]
fn the_delimiter_is_the_one_that_gives_the_most_values() {
    let aligned = "18.0   8   ?\t\"ford torino\"\n15.0   6   3.5\t\"amc rebel sst\"\n16.0   4   4.5\t\"vw\"\n";
    let selection = Selection { exclude: vec!["3".into()], .."0".into() };
    assert_eq!(
        rows(&dataset_with(aligned, &Reading::default(), &selection).unwrap()),
        [[6.0, 3.5, 15.0], [4.0, 4.5, 16.0]]
    );
    assert_eq!(fitted(&dataset("kind,y\nred;big,1\nred;small,2\nred;big,3\n")).features, ["kind=red;small"]);
    assert_eq!(rows(&dataset("2024-01-01 06:00\t1\n2024-01-01 18:00\t2\n")), [[0.0, 1.0], [0.5, 2.0]]);
    assert_eq!(rows(&dataset("plant 1\t5\nplant 2\t6\n")), [[0.0, 5.0], [1.0, 6.0]]);
    assert_eq!(rows(&dataset("1,5;2,5\n3,5;4,5\n")), [[1.5, 2.5], [3.5, 4.5]]);
}

#[test]
fn a_bare_quote_does_not_shift_the_cuts_between_threads() {
    let rows: String = (1..200_000).map(|i| format!("{i},\"two\nlines\",\"\"\n")).collect();
    assert!(read(format!("a,b,c\n0,5\" pipe,\n{rows}"), &["a"]).unwrap().into_iter().eq((0..200_000).map(f64::from)));
}

#[test]
fn old_encodings_keep_their_letters() {
    assert_eq!(fitted(&dataset(b"dose (\xb5g),y\n1,2\n2,4\n3,7\n")).features, ["dose (µg)"]);
    let (cyrillic, ..) = encoding_rs::WINDOWS_1251.encode("температура воздуха,y\n1,2\n2,4\n3,7\n");
    assert_eq!(fitted(&dataset(cyrillic)).features, ["температура воздуха"]);
}

#[test]
fn every_row_gets_a_result() {
    let complete = |text: &str, columns: &[&str]| {
        let mapped = inputs(text, &model(columns)).unwrap();
        assert_noted(&mapped.notes, "get NaN");
        mapped.results.iter().map(Option::is_some).collect::<Vec<_>>()
    };
    assert_eq!(complete("a,b\n1,0\n,\n3,0\n\n", &["a", "b"]), [true, false, true]);
    assert_eq!(complete("a,b\r\n,\r\n\r\n3,0\r\n,\r\n", &["a", "b"]), [false, true, false]);
    assert_eq!(complete("a\n1\n\"\"\n3\n", &["a"]), [true, false, true]);
    assert_eq!(complete("a\r\n1\r\n\r\n3\r\n\r\n", &["a"]), [true, false, true]);
    assert_eq!(complete("NA,NA\n1,2\n3,4\n", &["x0", "x1"]), [false, true, true]);
}

#[test]
fn the_array_of_a_fit_can_be_predicted() {
    let table = npy(&array![[9.0, 1.0, 0.0], [7.0, 2.0, 5.0], [4.0, 3.0, 1.0], [8.0, 4.0, 2.0]]);
    let model = fitted(&dataset_with(&table, &Reading::default(), &"0".into()).unwrap());
    assert_eq!(inputs(&table, &model).unwrap().results[1], Some(vec![2.0, 5.0]));
    assert_eq!(inputs("2,5\n", &model).unwrap().results, [Some(vec![2.0, 5.0])]);
}
