//! Columns to and from Arrow arrays. Buffers of 64-bit values and of text are shared, not copied.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray,
    StringArray, TimestampMicrosecondArray, TimestampSecondArray, new_null_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use millrace_kernels::{Bits, map};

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
            let lengths = (0..rows)
                .map(|row| array::items(element, column.value(row).bytes()).map(|item| items.push(&item)).count());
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

/// Whether [`from_arrow`] is sure to convert every row.
pub fn is_lossless(data_type: &DataType, ty: &Type) -> bool {
    let is_plain = data_type.is_numeric()
        || matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Boolean);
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

/// A row that does not fit `ty` is null, and is added to `failures`.
pub fn from_arrow(array: &dyn Array, ty: &Type, spelling: &Spelling, failures: &mut Failures) -> Result<Column> {
    let (natural, rows) = (natural_type(array.data_type())?, array.len());
    let column = natural_column(array, &natural, failures)?;
    if natural == Type::Text && *ty != Type::Text {
        let parse = |row: usize| match column.value(row) {
            text if text.is_null() => text,
            text => text::parse(text.bytes(), ty, spelling).map(|value| value.into_owned()).unwrap_or_else(|fault| {
                failures.push((row as u32, fault));
                Default::default()
            }),
        };
        return Ok(Column::from_values(ty, (0..rows).map(parse)));
    }
    Ok(convert_column(&column, rows, &natural, ty, Conversion::Exact { stamp_unit: spelling.stamp_unit }, failures))
}

fn natural_column(array: &dyn Array, ty: &Type, failures: &mut Failures) -> Result<Column> {
    let words = |values: ScalarBuffer<i64>| Column::Words { values, valid: None };
    let strings =
        |offsets: ScalarBuffer<i64>, data: &Buffer| Column::Strings { offsets, data: data.clone(), valid: None };
    let widened = |narrow: &[i32]| ScalarBuffer::from(map::unary(narrow, i64::from));
    let column = match (array.data_type(), ty) {
        (DataType::Null, _) => Column::Null,
        (DataType::Int32, _) => words(widened(array.as_primitive::<Int32Type>().values())),
        (DataType::Int64, _) => words(array.as_primitive::<Int64Type>().values().clone()),
        (DataType::Float64, _) => words(array.as_primitive::<Float64Type>().values().inner().clone().into()),
        (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
            words(array.as_primitive::<TimestampMicrosecondType>().values().clone())
        }
        (DataType::Decimal128(..), Type::Money) => {
            Column::from_words(map::unary(array.as_primitive::<Decimal128Type>().values(), |value| value as i64))
        }
        (DataType::Utf8, _) => strings(widened(array.as_string::<i32>().offsets()), array.as_string::<i32>().values()),
        (DataType::LargeUtf8, _) => {
            strings(array.as_string::<i64>().offsets().inner().clone(), array.as_string::<i64>().values())
        }
        (DataType::LargeBinary, _) => {
            strings(array.as_binary::<i64>().offsets().inner().clone(), array.as_binary::<i64>().values())
        }
        (DataType::LargeList(_), Type::Array(element)) => {
            let lists = array.as_list::<i64>();
            let (offsets, mut bad_items) = (lists.offsets(), Vec::new());
            let (first, count) = (offsets[0], offsets[array.len()] - offsets[0]);
            let items = natural_column(&lists.values().slice(first as usize, count as usize), element, &mut bad_items)?;
            let row_of = |item: u32| offsets.partition_point(|&offset| offset - first <= item.into()) as u32 - 1;
            failures.extend(bad_items.into_iter().map(|(item, fault)| (row_of(item), fault)));
            let list = |ends: &[i64]| {
                array::encode(element, (ends[0]..ends[1]).map(|item| items.value((item - first) as usize)))
            };
            Column::from_values(ty, offsets.windows(2).map(list))
        }
        _ => {
            let widest = cast(array, &widest_form(array.data_type(), ty))?;
            if widest.logical_null_count() > array.logical_null_count() {
                let before = array.logical_nulls();
                let lost = (0..array.len())
                    .filter(|&row| widest.is_null(row) && before.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
                failures.extend(
                    lost.map(|row| (row as u32, Fault::new("bad value", format_args!("out of range for {ty}")))),
                );
            }
            return natural_column(&widest, ty, failures);
        }
    };
    let valid =
        array.nulls().map(|nulls| Bits::from_words(nulls.inner().bit_chunks().iter_padded().collect(), array.len()));
    Ok(column.with_validity(valid))
}

/// The Arrow type, among those that [`natural_column`] reads directly, that `data_type` is cast to.
fn widest_form(data_type: &DataType, ty: &Type) -> DataType {
    match (data_type, ty) {
        (DataType::Dictionary(_, values), _) => (**values).clone(),
        (DataType::List(item) | DataType::FixedSizeList(item, _), _) => DataType::LargeList(item.clone()),
        (DataType::Timestamp(_, zone), _) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        (_, Type::Timestamp) => DataType::Timestamp(TimeUnit::Microsecond, None),
        (_, Type::Double) => DataType::Float64,
        (_, Type::Text) => DataType::LargeUtf8,
        (_, Type::Blob) => DataType::LargeBinary,
        _ => DataType::Int64,
    }
}
