//! A tensor's shape and element type, small enough to note for every block.

use serde::{Deserialize, Serialize};
use vramlens_protocol::split;

const MAX_RANK: usize = 6;
const UNKNOWN: u8 = u8::MAX;

/// In the order of `c10::ScalarType`.
#[rustfmt::skip]
const DTYPES: [&str; 30] = [
    "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32", "complex64", "complex128",
    "bool", "qint8", "quint8", "qint32", "bfloat16", "quint4x2", "quint2x4", "bits1x8", "bits2x4", "bits4x2", "bits8",
    "bits16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz", "uint16", "uint32", "uint64",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Form {
    sizes: [u32; MAX_RANK],
    rank: u8,
    dtype: u8,
    is_workspace: bool,
}

impl Default for Form {
    fn default() -> Self {
        Form::UNKNOWN
    }
}

impl Form {
    pub const UNKNOWN: Form = Form { sizes: [0; MAX_RANK], rank: UNKNOWN, dtype: UNKNOWN, is_workspace: false };
    /// Of a block that was not asked for as a tensor.
    pub const WORKSPACE: Form = Form { is_workspace: true, ..Form::UNKNOWN };

    /// `dtype` is a `c10::ScalarType`.
    #[inline]
    pub fn new(shape: &[u64], dtype: u8) -> Form {
        let mut form = Form { dtype, rank: shape.len() as u8, ..Form::UNKNOWN };
        let mut bits = 0;
        for (own, &size) in form.sizes.iter_mut().zip(shape) {
            (*own, bits) = (size as u32, bits | size);
        }
        if shape.len() <= MAX_RANK && bits <= u32::MAX.into() { form } else { Form { dtype, ..Form::UNKNOWN } }
    }

    pub fn named(shape: &[u64], dtype: &str) -> Form {
        Form::new(shape, DTYPES.iter().position(|name| *name == dtype).map_or(UNKNOWN, |index| index as u8))
    }

    pub fn is_workspace(&self) -> bool {
        self.is_workspace
    }

    pub fn shape(&self) -> Option<&[u32]> {
        self.sizes.get(..usize::from(self.rank))
    }

    pub fn dtype(&self) -> Option<&'static str> {
        DTYPES.get(usize::from(self.dtype)).copied()
    }

    pub fn elements(&self) -> Option<u64> {
        Some(self.shape()?.iter().fold(1, |product: u64, &size| product.saturating_mul(size.into())))
    }

    pub fn described(&self) -> split::Form {
        let shape = self.shape().map(|shape| shape.iter().map(|&size| size.into()).collect());
        split::Form { shape, dtype: self.dtype().map(str::to_owned) }
    }
}
