//! Arrow's arrays as cells. Parquet and Feather are both read into those.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowNativeTypeOp, ArrowPrimitiveType};

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};
use num_traits::{AsPrimitive, ToPrimitive};
use serde::Deserialize;

use super::Slot;
use super::text::decoded;
use crate::column::Kind;
use crate::error::{Fault, fault};
use crate::header::Header;

impl From<ArrowError> for Fault {
    fn from(cause: ArrowError) -> Self {
        fault!("the data are damaged or cut short: {cause}")
    }
}

/// The header of a table with this schema, and with more columns of these names.
pub(super) fn header(schema: &Schema, more: &[String]) -> Header {
    let fields = schema.fields();
    let mut header = Header::named(fields.iter().map(|field| field.name()).chain(more).cloned().collect());
    let index = pandas_index(&schema.metadata().iter().map(|(key, value)| (key.as_str(), value.as_str())).collect());
    for (j, field) in fields.iter().enumerate() {
        if index.contains(field.name()) && !header.row_labels.contains(&j) {
            header.row_labels.push(j);
        }
        if matches!(field.data_type(), DataType::Dictionary(..)) {
            header.categorical.push(j);
        }
    }
    header
}

/// The columns in which pandas has saved the index of a frame.
fn pandas_index(metadata: &HashMap<&str, &str>) -> Vec<String> {
    #[derive(Deserialize)]
    struct Pandas {
        /// A range of numbers is described here, and has no column.
        index_columns: Vec<serde_json::Value>,
    }
    let pandas = metadata.get("pandas").and_then(|json| serde_json::from_str::<Pandas>(json).ok());
    pandas.map_or_default(|it| it.index_columns.iter().filter_map(|name| Some(name.as_str()?.into())).collect())
}

/// Appends the cells of an array, which is a piece of the column of this name.
///
/// Arrow's `cast` is not used, since it would add 10 MB to the command.
pub(super) fn push(slot: &mut Slot, name: &str, array: &dyn Array) -> Result<(), Fault> {
    use DataType::*;
    match array.data_type() {
        Dictionary(..) if !array.as_any_dictionary().values().is_empty() => push_dictionary(slot, name, array)?,
        Utf8 => push_texts(slot, array.as_string::<i32>()),
        LargeUtf8 => push_texts(slot, array.as_string::<i64>()),
        Utf8View => push_texts(slot, array.as_string_view()),
        Binary => push_texts(slot, array.as_binary::<i32>().iter().map(|bytes| bytes.map(decoded))),
        LargeBinary => push_texts(slot, array.as_binary::<i64>().iter().map(|bytes| bytes.map(decoded))),
        BinaryView => push_texts(slot, array.as_binary_view().iter().map(|bytes| bytes.map(decoded))),
        Date32 => push_as::<Date32Type>(slot, Kind::Date, array, |days| 86_400.0 * f64::from(days)),
        Date64 => push_seconds::<i64>(slot, Kind::Date, array, TimeUnit::Millisecond),
        Timestamp(unit, _) => push_seconds::<i64>(slot, Kind::Date, array, *unit),
        Time32(unit) => push_seconds::<i32>(slot, Kind::Duration, array, *unit),
        Time64(unit) | Duration(unit) => push_seconds::<i64>(slot, Kind::Duration, array, *unit),
        Null | Dictionary(..) => (0..array.len()).for_each(|_| slot.push_text("")),
        // As text, a long integer keeps all its digits, and a float those of its own precision.
        kind if slot.wanted.as_text && !kind.is_nested() => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            for row in 0..array.len() {
                slot.push_text(formatter.value(row).try_to_string()?.trim_prefix("NaN"));
            }
        }
        Boolean => {
            slot.push_values(Kind::Number, array.as_boolean().iter().map(|flag| flag.map_or(f64::NAN, f64::from)))
        }
        Float64 => push_numbers::<Float64Type>(slot, array),
        Float32 => push_numbers::<Float32Type>(slot, array),
        Int64 => push_numbers::<Int64Type>(slot, array),
        Int32 => push_numbers::<Int32Type>(slot, array),
        Int16 => push_numbers::<Int16Type>(slot, array),
        Int8 => push_numbers::<Int8Type>(slot, array),
        UInt64 => push_numbers::<UInt64Type>(slot, array),
        UInt32 => push_numbers::<UInt32Type>(slot, array),
        UInt16 => push_numbers::<UInt16Type>(slot, array),
        UInt8 => push_numbers::<UInt8Type>(slot, array),
        Decimal32(_, scale) => push_as::<Decimal32Type>(slot, Kind::Number, array, scaled_down(*scale)),
        Decimal64(_, scale) => push_as::<Decimal64Type>(slot, Kind::Number, array, scaled_down(*scale)),
        Decimal128(_, scale) => push_as::<Decimal128Type>(slot, Kind::Number, array, scaled_down(*scale)),
        Decimal256(_, scale) => push_as::<Decimal256Type>(slot, Kind::Number, array, |digits| {
            scaled_down(*scale)(digits.to_f64().unwrap_or(f64::NAN))
        }),
        Float16 => push_as::<Float16Type>(slot, Kind::Number, array, |value| value.to_f64()),
        kind => return Err(fault!("column `{name}` holds {kind}, and not numbers, labels or times; exclude it")),
    }
    Ok(())
}

fn push_dictionary(slot: &mut Slot, name: &str, array: &dyn Array) -> Result<(), Fault> {
    let dictionary = array.as_any_dictionary();
    let values = dictionary.values();
    let keys =
        dictionary.normalized_keys().into_iter().enumerate().map(|(row, key)| array.is_valid(row).then_some(key));
    let labels: Option<Vec<Option<&str>>> = match values.data_type() {
        DataType::Utf8 => Some(values.as_string::<i32>().iter().collect()),
        DataType::LargeUtf8 => Some(values.as_string::<i64>().iter().collect()),
        DataType::Utf8View => Some(values.as_string_view().iter().collect()),
        _ => None,
    };
    for key in keys {
        match (key, &labels) {
            (None, _) => slot.push_text(""),
            (Some(key), Some(labels)) => slot.push_text(labels[key].unwrap_or("")),
            (Some(key), None) => push(slot, name, &values.slice(key, 1))?,
        }
    }
    Ok(())
}

fn push_texts(slot: &mut Slot, texts: impl IntoIterator<Item = Option<impl AsRef<str>>>) {
    for text in texts {
        slot.push_text(text.as_ref().map_or("", AsRef::as_ref));
    }
}

fn push_numbers<T: ArrowPrimitiveType<Native: AsPrimitive<f64>>>(slot: &mut Slot, array: &dyn Array) {
    push_as::<T>(slot, Kind::Number, array, AsPrimitive::as_);
}

/// The value of a decimal, from its digits.
fn scaled_down<T: AsPrimitive<f64>>(scale: i8) -> impl Fn(T) -> f64 {
    let unit = 10_f64.powi(scale.into());
    move |digits| digits.as_() / unit
}

/// `T` is the integer type in which the array counts its `unit`.
fn push_seconds<T: ArrowNativeTypeOp + Into<i64>>(slot: &mut Slot, kind: Kind, array: &dyn Array, unit: TimeUnit) {
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    // Whole seconds are exact, so a moment has the same value in every unit.
    let seconds =
        |count: i64| count.div_euclid(per_second) as f64 + count.rem_euclid(per_second) as f64 / per_second as f64;
    let data = array.to_data();
    let counts = data.buffer::<T>(0)[..array.len()].iter().enumerate();
    slot.push_values(
        kind,
        counts.map(|(row, &count)| if array.is_valid(row) { seconds(count.into()) } else { f64::NAN }),
    );
}

fn push_as<T: ArrowPrimitiveType>(slot: &mut Slot, kind: Kind, array: &dyn Array, value: impl Fn(T::Native) -> f64) {
    let array = array.as_primitive::<T>();
    if array.null_count() == 0 {
        slot.push_values(kind, array.values().iter().map(|&native| value(native)));
    } else {
        slot.push_values(kind, array.iter().map(|native| native.map_or(f64::NAN, &value)));
    }
}
