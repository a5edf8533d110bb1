//! The Rust types behind the numeric dtypes, and the macros that choose one at run time.

use std::fmt::{Debug, Display};

use bytemuck::Pod;
use half::{bf16, f16};

use super::DType;

/// A type that a dense tensor stores. A bool is stored as a `u8` of 0 or 1.
pub trait Native: Pod + Send + Sync + PartialOrd + Default + Debug + Display {
    const DTYPE: DType;
}

macro_rules! natives {
    ($($native:ty => $dtype:ident),+) => {
        $(impl Native for $native {
            const DTYPE: DType = DType::$dtype;
        })+
    };
}

natives!(
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64,
    f16 => Float16, bf16 => BFloat16, f32 => Float32, f64 => Float64
);

macro_rules! dispatch {
    ($dtype:expr, $T:ident => $body:expr; $($($variant:ident)|+ => $native:ty),+) => {
        match $dtype {
            $($($crate::tensor::DType::$variant)|+ => {
                type $T = $native;
                $body
            })+
            other => unreachable!("the spec rule lets no {other} through"),
        }
    };
}

/// Evaluates the body with `T` as the type of an integer dtype, or `u8` for bool.
macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::number::dispatch!($dtype, $T => $body; Int8 => i8, Int16 => i16, Int32 => i32, Int64 => i64,
            Bool | UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64)
    };
}

/// Evaluates the body with `T` as `f32` or `f64`. Half floats are widened first.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::number::dispatch!($dtype, $T => $body; Float32 => f32, Float64 => f64)
    };
}

/// [`with_integer!`] or [`with_float!`], whichever fits.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            float if float.is_float() => $crate::tensor::number::with_float!(float, $T => $body),
            integer => $crate::tensor::number::with_integer!(integer, $T => $body),
        }
    };
}

/// Evaluates the body with `T` as an unsigned integer of the dtype's width, for moving values unread.
macro_rules! with_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::number::dispatch!($dtype, $T => $body; Bool | Int8 | UInt8 => u8,
            Int16 | UInt16 | Float16 | BFloat16 => u16, Int32 | UInt32 | Float32 => u32, Int64 | UInt64 | Float64 => u64)
    };
}

pub(crate) use {dispatch, with_float, with_integer, with_number, with_width};
