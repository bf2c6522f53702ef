//! NumPy's files: an NPY table, or an NPZ archive with the arrays `X` and `y`.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use memmap2::{Mmap, MmapMut};
use ndarray::ArrayD;
use ndarray_npy::npy::header::{Header as NpyHeader, Layout};
use ndarray_npy::{ReadNpyExt, ReadableElement};
use oneuron::wording::suggestion;
use oneuron::{Order, Runner};

use super::{Columnar, Slot};
use crate::array::{Array, Storage, has_nan, npy_floats};
use crate::cells::Wanted;
use crate::column::{Kind, Notation};
use crate::error::{Fault, fault};
use crate::header::Header;
use crate::table::{Opened, Source};
use crate::{Reading, Selection};

/// The most values in a part, which stays in the cache while its columns are copied out.
const PART: usize = 1 << 17;

/// Arrays of equally many rows, side by side.
pub(crate) struct Arrays {
    arrays: Vec<Array>,
    heights: Vec<usize>,
}

impl Arrays {
    fn new(first: Array) -> Self {
        let height = PART.div_ceil(first.columns).max(64);
        let heights = (0..first.rows).step_by(height).map(|row| height.min(first.rows - row)).collect();
        Self { arrays: vec![first], heights }
    }

    pub fn map(file: &File) -> Result<Self, Fault> {
        #[allow(unsafe_code)]
        // SAFETY: the map is only read, as plain numbers, and `Table::open` asks that the file not change meanwhile.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Self::new(array_of(map)?))
    }

    pub fn opened(self, reading: &Reading, description: &str) -> Opened {
        let header = Header::numbered(self.arrays.iter().map(|array| array.columns).sum());
        Opened::new(header, Source::Arrays(self), reading, description)
    }

    /// The array that holds a column, and the column's place in it.
    pub fn find(&self, mut place: usize) -> (&Array, usize) {
        let (last, others) = self.arrays.split_last().expect("there is a first array");
        for array in others {
            if place < array.columns {
                return (array, place);
            }
            place -= array.columns;
        }
        (last, place)
    }

    pub fn into_first(mut self) -> Array {
        self.arrays.swap_remove(0)
    }

    /// The span of these columns, if they can be used where they lie: as neighbours in the first array, with no gaps in any.
    pub fn span(
        &self,
        columns: &[Wanted],
        notation: &Notation,
        runner: &Runner,
    ) -> Result<Option<Range<usize>>, Fault> {
        let first = columns.first().map_or(0, |first| first.place);
        let span = first..first + columns.len();
        let are_neighbours = span.clone().zip(columns).all(|(place, wanted)| wanted.place == place && !wanted.as_text);
        if !are_neighbours || span.end > self.arrays[0].columns || !notation.missing.is_empty() {
            return Ok(None);
        }
        for array in &self.arrays {
            if has_nan(array.values(), runner)? {
                return Ok(None);
            }
        }
        Ok(Some(span))
    }
}

impl Columnar for Arrays {
    fn heights(&self) -> &[usize] {
        &self.heights
    }

    fn fill(&self, part: usize, slots: &mut [Slot]) -> Result<(), Fault> {
        let first = part * self.heights[0];
        for slot in slots {
            let (array, j) = self.find(slot.wanted.place);
            let column = array.matrix(j..j + 1);
            slot.push_values(Kind::Number, (first..first + self.heights[part]).map(|i| column.get(i, 0)));
        }
        Ok(())
    }
}

pub(crate) fn array_of(npy: Mmap) -> Result<Array, Fault> {
    let header = checked_header(&npy)?;
    let storage = if npy_floats(&npy).is_some() { Storage::Mapped(npy) } else { convert(&npy, &header)? };
    let order = if header.layout == Layout::Fortran { Order::ColumnMajor } else { Order::RowMajor };
    Ok(Array { storage, rows: header.shape[0], columns: header.shape.get(1).copied().unwrap_or(1), order })
}

/// The header, once the file is known to be as long as the header claims.
fn checked_header(mut bytes: &[u8]) -> Result<NpyHeader, Fault> {
    let header = NpyHeader::from_reader(&mut bytes).map_err(|cause| fault!("the NPY header is damaged: {cause}"))?;
    let (kind, shape) = (&header.type_descriptor, &header.shape);
    let width = kind.as_string().and_then(|kind| kind.get(2..)?.parse::<usize>().ok());
    let width = width.filter(|&width| width > 0).ok_or_else(|| not_numbers(&header))?;
    let needed = shape.iter().fold(width, |size, &length| size.saturating_mul(length));
    match shape.len() {
        1 | 2 if needed == 0 => Err(fault!("the array of shape {shape:?} has no rows or no columns")),
        1 | 2 if needed > bytes.len() => {
            Err(fault!("the file is cut short: shape {shape:?} needs {needed} bytes, but {} are left", bytes.len()))
        }
        1 | 2 => Ok(header),
        _ => Err(fault!("the array has shape {shape:?}, but a table has one or two dimensions")),
    }
}

fn not_numbers(header: &NpyHeader) -> Fault {
    fault!("the array has type {}; save it as float64, float32, integers or booleans", header.type_descriptor)
}

fn convert(bytes: &[u8], header: &NpyHeader) -> Result<Storage, Fault> {
    fn read<T: ReadableElement, U>(bytes: &[u8], widen: fn(T) -> U) -> Result<Vec<U>, Fault> {
        let array = ArrayD::<T>::read_npy(bytes).map_err(|cause| fault!("the array is damaged: {cause}"))?;
        Ok(array.into_raw_vec_and_offset().0.into_iter().map(widen).collect())
    }
    Ok(Storage::Double(match header.type_descriptor.as_string().and_then(|kind| kind.get(1..)) {
        Some("f4") => return read::<f32, _>(bytes, f32::from).map(Storage::Single),
        Some("f8") => read::<f64, _>(bytes, f64::from)?,
        Some("b1") => read::<bool, _>(bytes, f64::from)?,
        Some("i1") => read::<i8, _>(bytes, f64::from)?,
        Some("i2") => read::<i16, _>(bytes, f64::from)?,
        Some("i4") => read::<i32, _>(bytes, f64::from)?,
        Some("i8") => read(bytes, |value: i64| value as f64)?,
        Some("u1") => read::<u8, _>(bytes, f64::from)?,
        Some("u2") => read::<u16, _>(bytes, f64::from)?,
        Some("u4") => read::<u32, _>(bytes, f64::from)?,
        Some("u8") => read(bytes, |value: u64| value as f64)?,
        _ => return Err(not_numbers(header)),
    }))
}

pub(crate) struct Archive(zip::ZipArchive<File>);

impl Archive {
    pub fn open(file: File) -> Result<Self, Fault> {
        zip::ZipArchive::new(file)
            .map(Self)
            .map_err(|cause| fault!("the archive or workbook is damaged or cut short: {cause}"))
    }

    pub fn is_workbook(&self) -> bool {
        ["xl/workbook.xml", "xl/workbook.bin", "content.xml"].iter().any(|name| self.0.index_for_name(name).is_some())
    }

    /// The inputs `X`. The target and each role of a `selection` are arrays of their own, which become the last columns.
    pub fn opened(mut self, reading: &Reading, selection: Option<&mut Selection>) -> Result<Opened, Fault> {
        let inputs = self.array("X")?;
        let (rows, width) = (inputs.rows, inputs.columns);
        let mut arrays = Arrays::new(inputs);
        let names = selection
            .into_iter()
            .flat_map(|it| [&mut it.target].into_iter().chain(it.roles.iter_mut().map(|(_, name)| name)));
        for (place, name) in (width..).zip(names) {
            let array = self.array(name)?;
            if (array.rows, array.columns) != (rows, 1) {
                let found = format!("{}×{}", array.rows, array.columns);
                return Err(fault!("X has {rows} rows, so `{name}` must be one column of as many, not {found}"));
            }
            *name = place.to_string();
            arrays.arrays.push(array);
        }
        Ok(Opened { stored_width: Some(width), ..arrays.opened(reading, "NPZ") })
    }

    /// The array of this name, in either case.
    fn array(&mut self, name: &str) -> Result<Array, Fault> {
        let stem = |entry: &str| entry.trim_end_matches(".npy").to_owned();
        let names: Vec<String> =
            (0..self.0.len()).filter_map(|k| Some(stem(&self.0.by_index_raw(k).ok()?.name().ok()?))).collect();
        let place = names.iter().position(|known| known == name);
        let place =
            place.or_else(|| names.iter().position(|known| known.eq_ignore_ascii_case(name))).ok_or_else(|| {
                let hint = suggestion(name, names.iter().map(String::as_str));
                fault!("the archive has no array `{name}`, only `{}`{hint}", names.join("`, `"))
            })?;
        let read = self.0.by_index(place).and_then(|entry| Ok(unpacked(entry.size() as usize, entry)?));
        array_of(read.map_err(|cause| fault!("array `{name}` is damaged: {cause}"))?)
            .map_err(|cause| fault!("in `{name}`, {cause}"))
    }
}

/// An entry in memory of its own, which is aligned as a mapped file is.
fn unpacked(size: usize, mut entry: impl Read) -> std::io::Result<Mmap> {
    let mut map = MmapMut::map_anon(size)?;
    #[cfg(target_os = "linux")]
    map.advise(memmap2::Advice::HugePage).ok();
    entry.read_exact(&mut map)?;
    // The checksum is tested at the end.
    std::io::copy(&mut entry.take(1), &mut std::io::sink())?;
    map.make_read_only()
}
