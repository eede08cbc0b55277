//! Where a holder keeps the number that rises as it is stored into: a container's length, or a tensor's version.

use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use crate::autograd::tensors::Tensors;
use crate::cpython::objects::Object;
use crate::heap::classes::{Class, Classes};
use crate::os::peek::{peek, peek_into};

/// Containers and version counters all have it straight after a header, of one of these sizes.
const OFFSETS: [usize; 2] = [16, 24];

#[derive(Serialize, Deserialize)]
pub struct Counter {
    /// The addresses of the holder and of its class.
    pub object: usize,
    class: usize,
    field: usize,
    /// Its value in the snapshot.
    least: u32,
}

impl Counter {
    /// In a copy. `None` for any other kind of holder, and for a tensor that has never been changed in place.
    pub fn of<'py>(holder: &Object<'py>, class: Class, classes: &Classes<'py>, tensors: &Tensors<'py>) -> Option<Self> {
        let (object, class_address) = (holder.as_ptr().addr(), holder.get_type_ptr().addr());
        let (base, count) = match class {
            Class::Dict | Class::List | Class::Group => (object, classes.length(holder)? as u32),
            Class::Tensor => (tensors.version_counter(holder)?, tensors.version(holder).filter(|&it| it > 0)? as u32),
            _ => return None,
        };
        let offset = OFFSETS.into_iter().find(|&offset| peek(base, offset).is_some_and(|word| word as u32 == count))?;
        Some(Counter { object, class: class_address, field: base + offset, least: count })
    }

    /// `None` once the holder has been freed or has shrunk. Another object at its address would start from less.
    pub fn read(&self) -> Option<u32> {
        let mut header = [0; 2];
        let is_alive = peek_into(self.object, &mut header) && header[0] as u32 != 0 && header[1] == self.class;
        peek(self.field, 0).map(|word| word as u32).filter(|&count| is_alive && count >= self.least)
    }
}
