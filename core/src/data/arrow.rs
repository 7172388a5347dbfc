//! Columns to and from Arrow arrays. Buffers of 64-bit values and of text are shared, not copied.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;

use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Decimal128Array, Float64Array,
    Int32Array, Int64Array, ListArray, StringArray, TimestampMicrosecondArray, TimestampSecondArray, UInt32Array,
    new_null_array, types,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};

use arrow_schema::{DataType, TimeUnit};
use millrace_kernels::{Bits, NONE, map};

use super::{Column, ColumnBuilder, MONEY_SCALE, Type, array};
use crate::expr::{Conversion, convert_column};
use crate::text::{self, Spelling};
use crate::{Error, Failures, Fault, Result, bail};

const MONEY_DIGITS: (u8, i8) = (19, MONEY_SCALE.ilog10() as i8);

pub fn data_type(ty: &Type) -> DataType {
    match ty {
        Type::Null => DataType::Null,
        Type::Bool => DataType::Boolean,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Double => DataType::Float64,
        Type::Money => DataType::Decimal128(MONEY_DIGITS.0, MONEY_DIGITS.1),
        Type::Date => DataType::Timestamp(TimeUnit::Second, Some("UTC".into())),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::Text => DataType::Utf8,
        Type::Blob => DataType::Binary,
        Type::Array(element) => DataType::new_list(data_type(element), true),
    }
}

pub fn to_arrow(column: &Column, ty: &Type, rows: usize) -> Result<ArrayRef> {
    let nulls = column.validity(rows).map(|valid| {
        let bytes: Vec<u8> = valid.words().iter().flat_map(|word| word.to_le_bytes()).collect();
        NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(bytes), 0, rows))
    });
    Ok(match (column, ty) {
        (Column::Null, _) | (_, Type::Null) => new_null_array(&data_type(ty), rows),
        (Column::Shared { .. }, _) => to_arrow(&column.packed(), ty, rows)?,
        (Column::Words { values, .. }, _) => match ty {
            Type::Bool => Arc::new(BooleanArray::new(values.iter().map(|&word| word != 0).collect(), nulls)),
            Type::Int => Arc::new(Int32Array::new(map::unary(values, |word| word as i32).into(), nulls)),
            Type::Double => Arc::new(Float64Array::new(values.inner().clone().into(), nulls)),
            Type::Money => Arc::new(
                Decimal128Array::new(map::unary(values, i128::from).into(), nulls).with_data_type(data_type(ty)),
            ),
            Type::Date => {
                let seconds = map::unary(values, |micros| micros.div_euclid(text::SECOND));
                Arc::new(TimestampSecondArray::new(seconds.into(), nulls).with_data_type(data_type(ty)))
            }
            Type::Timestamp => {
                Arc::new(TimestampMicrosecondArray::new(values.clone(), nulls).with_data_type(data_type(ty)))
            }
            _ => Arc::new(Int64Array::new(values.clone(), nulls)),
        },
        (_, Type::Array(element)) => {
            let mut items = ColumnBuilder::new(element, rows);
            let lengths = (0..rows).map(|row| items.push_items(element, column.value(row).bytes()));
            let offsets = OffsetBuffer::try_from_lengths(lengths).map_err(Error::new)?;
            let field = Arc::new(arrow_schema::Field::new_list_field(data_type(element), true));
            let count = items.rows();
            Arc::new(ListArray::try_new(field, offsets, to_arrow(&items.finish(), element, count)?, nulls)?)
        }
        (Column::Strings { offsets, data, .. }, _) => {
            let (first, len) = (offsets[0], offsets[rows] - offsets[0]);
            if len > i32::MAX.into() {
                bail!("one batch holds over 2 GiB of text; lower --batch-size");
            }
            let offsets = OffsetBuffer::new(map::unary(offsets, |offset| (offset - first) as i32).into());
            let data = data.slice_with_length(first as usize, len as usize);
            match ty {
                Type::Text => Arc::new(StringArray::try_new(offsets, data, nulls)?),
                _ => Arc::new(BinaryArray::try_new(offsets, data, nulls)?),
            }
        }
    })
}

/// The type that holds an Arrow type's values as they are. Decimals and unsigned 64-bit integers go by way of text.
pub fn natural_type(data_type: &DataType) -> Result<Type> {
    use DataType as D;
    Ok(match data_type {
        D::Null => Type::Null,
        D::Boolean => Type::Bool,
        D::Int8 | D::Int16 | D::Int32 | D::UInt8 | D::UInt16 => Type::Int,
        D::Int64 | D::UInt32 => Type::Long,
        D::Float16 | D::Float32 | D::Float64 => Type::Double,
        D::Decimal128(digits, scale) if *scale == MONEY_DIGITS.1 && *digits < MONEY_DIGITS.0 => Type::Money,
        D::UInt64 | D::Decimal32(..) | D::Decimal64(..) | D::Decimal128(..) | D::Decimal256(..) => Type::Text,
        D::Timestamp(..) | D::Date32 | D::Date64 => Type::Timestamp,
        D::Utf8 | D::LargeUtf8 | D::Utf8View => Type::Text,
        D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => Type::Blob,
        D::Dictionary(_, values) => natural_type(values)?,
        D::List(item) | D::LargeList(item) | D::FixedSizeList(item, _) => {
            Type::array_of(natural_type(item.data_type())?)
        }
        other => bail!("the Arrow type {other} is not supported"),
    })
}

/// Whether [`conform`] is sure to convert every row.
pub fn is_lossless(data_type: &DataType, ty: &Type) -> bool {
    let is_plain = data_type.is_numeric()
        || matches!(
            data_type,
            DataType::Utf8
                | DataType::LargeUtf8
                | DataType::Utf8View
                | DataType::Boolean
                | DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _)
        );
    is_plain && natural_type(data_type).is_ok_and(|natural| natural.widens_to(ty))
}

/// Fails if no value of `data_type` could be read as `ty`.
pub fn check_readable(data_type: &DataType, ty: &Type) -> Result<()> {
    let natural = natural_type(data_type)?;
    if natural != Type::Text && !Conversion::exists(&natural, ty) {
        bail!("a column of {natural} cannot be read as {ty}");
    }
    Ok(())
}

/// Converts a column from its `natural` type. A row that does not fit `ty` is null, and is added to `failures`.
pub fn conform(
    column: Column,
    rows: usize,
    natural: &Type,
    ty: &Type,
    spelling: &Spelling,
    failures: &mut Failures,
) -> Column {
    match (natural, ty) {
        _ if natural == ty => column,
        (Type::Text, _) => text::parse_column(&column, rows, ty, spelling, failures),
        _ => {
            convert_column(&column, rows, natural, ty, Conversion::Exact { stamp_unit: spelling.stamp_unit }, failures)
        }
    }
}

/// A column of the array's [`natural_type`]. A row that is out of its range is added to `failures`.
pub fn natural_column(array: &dyn Array, failures: &mut Failures) -> Result<Column> {
    column_of(array, &natural_type(array.data_type())?, failures)
}

/// Arrow's own `cast` would do, but it adds megabytes to the binary, and takes a pass more.
fn column_of(array: &dyn Array, ty: &Type, failures: &mut Failures) -> Result<Column> {
    use DataType as D;
    let words = |values: ScalarBuffer<i64>| Column::Words { values, valid: None };
    let strings =
        |offsets: ScalarBuffer<i64>, data: &Buffer| Column::Strings { offsets, data: data.clone(), valid: None };
    let widened = |narrow: &[i32]| ScalarBuffer::from(map::unary(narrow, i64::from));
    macro_rules! each {
        ($arrow:ident, $make:ident, $convert:expr) => {
            Column::$make(map::unary(array.as_primitive::<types::$arrow>().values(), $convert))
        };
    }
    macro_rules! by_row {
        ($array:expr, $value:ident) => {{
            let typed = $array;
            Column::from_values(ty, (0..array.len()).map(|row| typed.$value(row).into()))
        }};
    }
    let column = match array.data_type() {
        D::Null => Column::Null,
        D::Boolean => by_row!(array.as_boolean(), value),
        D::Int8 => each!(Int8Type, from_words, i64::from),
        D::Int16 => each!(Int16Type, from_words, i64::from),
        D::Int32 => each!(Int32Type, from_words, i64::from),
        D::UInt8 => each!(UInt8Type, from_words, i64::from),
        D::UInt16 => each!(UInt16Type, from_words, i64::from),
        D::UInt32 => each!(UInt32Type, from_words, i64::from),
        D::Int64 => words(array.as_primitive::<types::Int64Type>().values().clone()),
        D::UInt64 => {
            let values = array.as_primitive::<types::UInt64Type>().values();
            Column::from_values(ty, values.iter().map(|value| value.to_string().into()))
        }
        D::Float16 => each!(Float16Type, from_doubles, f64::from),
        D::Float32 => each!(Float32Type, from_doubles, f64::from),
        D::Float64 => words(array.as_primitive::<types::Float64Type>().values().inner().clone().into()),
        D::Decimal128(..) if *ty == Type::Money => each!(Decimal128Type, from_words, |value| value as i64),
        D::Decimal32(..) => by_row!(array.as_primitive::<types::Decimal32Type>(), value_as_string),
        D::Decimal64(..) => by_row!(array.as_primitive::<types::Decimal64Type>(), value_as_string),
        D::Decimal128(..) => by_row!(array.as_primitive::<types::Decimal128Type>(), value_as_string),
        D::Decimal256(..) => by_row!(array.as_primitive::<types::Decimal256Type>(), value_as_string),
        D::Timestamp(TimeUnit::Microsecond, _) => {
            words(array.as_primitive::<types::TimestampMicrosecondType>().values().clone())
        }
        D::Timestamp(TimeUnit::Nanosecond, _) => {
            each!(TimestampNanosecondType, from_words, |nanos| nanos.div_euclid(1000))
        }
        D::Timestamp(TimeUnit::Millisecond, _) => {
            times::<types::TimestampMillisecondType>(array, text::MILLISECOND, failures)
        }
        D::Timestamp(TimeUnit::Second, _) => times::<types::TimestampSecondType>(array, text::SECOND, failures),
        D::Date64 => times::<types::Date64Type>(array, text::MILLISECOND, failures),
        D::Date32 => times::<types::Date32Type>(array, text::DAY, failures),
        D::Utf8 => strings(widened(array.as_string::<i32>().offsets()), array.as_string::<i32>().values()),
        D::Binary => strings(widened(array.as_binary::<i32>().offsets()), array.as_binary::<i32>().values()),
        D::LargeUtf8 => strings(array.as_string::<i64>().offsets().inner().clone(), array.as_string::<i64>().values()),
        D::LargeBinary => {
            strings(array.as_binary::<i64>().offsets().inner().clone(), array.as_binary::<i64>().values())
        }
        D::Utf8View => by_row!(array.as_string_view(), value),
        D::BinaryView => by_row!(array.as_binary_view(), value),
        D::FixedSizeBinary(_) => by_row!(array.as_fixed_size_binary(), value),
        D::Dictionary(..) => return looked_up(array.as_any_dictionary(), ty, failures),
        D::List(_) => {
            let lists = array.as_list::<i32>();
            list_column(&widened(lists.offsets()), lists.values(), ty, failures)?
        }
        D::LargeList(_) => {
            list_column(array.as_list::<i64>().offsets(), array.as_list::<i64>().values(), ty, failures)?
        }
        D::FixedSizeList(_, len) => {
            let offsets: Vec<i64> = (0..=array.len() as i64).map(|row| row * i64::from(*len)).collect();
            list_column(&offsets, array.as_fixed_size_list().values(), ty, failures)?
        }
        other => bail!("the Arrow type {other} is not supported"),
    };
    Ok(column.with_validity(validity(array)))
}

fn validity(array: &dyn Array) -> Option<Bits> {
    array.nulls().map(|nulls| Bits::from_words(nulls.inner().bit_chunks().iter_padded().collect(), array.len()))
}

/// `unit` is in microseconds.
fn times<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array, unit: i64, failures: &mut Failures) -> Column {
    let time = |(row, &count): (usize, &T::Native)| {
        count.into().checked_mul(unit).unwrap_or_else(|| {
            failures
                .extend(array.is_valid(row).then(|| (row as u32, Fault::new("bad value", "the time is out of range"))));
            0
        })
    };
    Column::from_words(array.as_primitive::<T>().values().iter().enumerate().map(time).collect())
}

fn looked_up(array: &dyn AnyDictionaryArray, ty: &Type, failures: &mut Failures) -> Result<Column> {
    if array.values().is_empty() {
        return Ok(Column::Null);
    }
    let keys = array.normalized_keys().into_iter().enumerate();
    let keys: Vec<u32> = keys.map(|(row, key)| if array.keys().is_valid(row) { key as u32 } else { NONE }).collect();
    let mut misfits = Vec::new();
    // A dictionary can be far longer than the rows that are read of it, and then only the entries that they use are converted.
    let (entries, keys) = if array.values().len() > keys.len() {
        let indices: UInt32Array = keys.iter().map(|&key| (key != NONE).then_some(key)).collect();
        (arrow_select::take::take(array.values(), &indices, None)?, (0..keys.len() as u32).collect())
    } else {
        (array.values().clone(), keys)
    };
    let column = column_of(&entries, ty, &mut misfits)?.take_or_null(&keys);
    let misfits: HashMap<u32, Fault> = misfits.into_iter().collect();
    if !misfits.is_empty() {
        failures.extend((0..).zip(&keys).filter_map(|(row, key)| Some((row, misfits.get(key)?.clone()))));
    }
    Ok(column)
}

fn list_column(offsets: &[i64], items: &dyn Array, ty: &Type, failures: &mut Failures) -> Result<Column> {
    let (element, mut bad_items) = (ty.element().unwrap_or(ty), Vec::new());
    let (first, count) = (offsets[0], offsets[offsets.len() - 1] - offsets[0]);
    let items = column_of(&items.slice(first as usize, count as usize), element, &mut bad_items)?;
    let row_of = |item: u32| offsets.partition_point(|&offset| offset - first <= item.into()) as u32 - 1;
    failures.extend(bad_items.into_iter().map(|(item, fault)| (row_of(item), fault)));
    let ranges = offsets.windows(2).map(|ends| (ends[0] - first) as usize..(ends[1] - first) as usize);
    Ok(match &items {
        Column::Words { values, valid: None } => array::column_of_words(ranges.map(|range| &values[range])),
        _ => Column::from_values(ty, ranges.map(|range| array::encode(element, range.map(|item| items.value(item))))),
    })
}
