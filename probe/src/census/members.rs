//! Looks into any object as the garbage collector does, past every override of the user's.

use std::ffi::{c_int, c_void};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

use super::Object;

/// Unlike `isinstance`, this calls no `__instancecheck__` and reads no `__class__`.
pub fn is_a(object: &Object<'_>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live type objects.
    unsafe { ffi::PyType_IsSubtype(object.get_type_ptr(), class.as_type_ptr()) != 0 }
}

/// Calls `visit` with everything that `object` refers to. `visit` must not change `object`.
pub fn for_each_referent<'py>(object: &Object<'py>, mut visit: impl FnMut(&Object<'py>)) {
    type Visitor<'a, 'py> = (Python<'py>, &'a mut dyn FnMut(&Object<'py>));
    unsafe extern "C" fn call(referent: *mut ffi::PyObject, visitor: *mut c_void) -> c_int {
        // SAFETY: `visitor` is the pair below, and `referent` is null or kept alive by `object`.
        unsafe {
            let (py, visit) = &mut *visitor.cast::<Visitor>();
            Borrowed::from_ptr_or_opt(*py, referent).iter().for_each(|referent| visit(referent));
        }
        0
    }
    let mut visitor: Visitor = (object.py(), &mut visit);
    // SAFETY: this is what `gc.get_referents` does, and the slot has that signature.
    unsafe {
        let class = object.get_type_ptr();
        let is_static_type = object.is_instance_of::<PyType>()
            && ffi::PyType_GetFlags(object.as_ptr().cast()) & ffi::Py_TPFLAGS_HEAPTYPE == 0;
        let traverse = ffi::PyType_GetSlot(class, ffi::Py_tp_traverse);
        if ffi::PyType_GetFlags(class) & ffi::Py_TPFLAGS_HAVE_GC != 0 && !is_static_type && !traverse.is_null() {
            std::mem::transmute::<*mut c_void, ffi::traverseproc>(traverse)(
                object.as_ptr(),
                call,
                (&raw mut visitor).cast(),
            );
        }
    }
}

pub fn reference_count(object: &Object<'_>) -> isize {
    // SAFETY: the object is alive.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) }
}

pub fn instance_dict<'py>(object: &Object<'py>) -> Option<Bound<'py, PyDict>> {
    if object.is_instance_of::<PyType>() {
        return None;
    }
    // SAFETY: it returns a new reference to the instance dictionary, or null with an exception set.
    let dict = unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut()))
    };
    dict.ok()?.cast_into().ok()
}

/// An attribute that `type` itself keeps, read past any metaclass.
pub fn type_attribute<'py>(class: &Object<'py>, name: &str) -> PyResult<Object<'py>> {
    class.py().get_type::<PyType>().getattr("__dict__")?.get_item(name)?.call_method1("__get__", (class,))
}

/// The namespaces of a class and its bases.
pub fn class_members<'py>(class: &Bound<'py, PyType>) -> PyResult<Vec<(String, Object<'py>)>> {
    let mut members = Vec::new();
    for base in type_attribute(class, "__mro__")?.try_iter()? {
        let items = type_attribute(&base?, "__dict__")?.call_method0("items")?;
        members.extend(items.try_iter()?.filter_map(|item| item.ok()?.extract::<(String, Object)>().ok()));
    }
    Ok(members)
}

/// An object's attributes: those of its dictionary, then its slots and the members of its C structure.
pub fn attributes<'py>(object: &Object<'py>) -> Vec<(String, Object<'py>)> {
    let mut found: Vec<_> = instance_dict(object).iter().flat_map(named_items).collect();
    let is_slot = |member: &Object| member.get_type_ptr() == &raw mut ffi::PyMemberDescr_Type;
    let slots = class_members(&object.get_type()).unwrap_or_default().into_iter().filter(|(_, member)| is_slot(member));
    found.extend(slots.filter_map(|(name, slot)| Some((name, slot.call_method1("__get__", (object,)).ok()?))));
    found
}

pub fn named_items<'py>(dict: &Bound<'py, PyDict>) -> impl Iterator<Item = (String, Object<'py>)> + use<'py> {
    dict.iter().filter_map(|(name, value)| Some((text(&name)?, value)))
}

pub fn text(object: &Object<'_>) -> Option<String> {
    Some(object.cast::<PyString>().ok()?.to_cow().ok()?.into_owned())
}
