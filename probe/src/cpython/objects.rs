//! The calls of Python's C API that PyO3 does not wrap. None of them runs Python code.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyType};

pub type Object<'py> = Bound<'py, PyAny>;

/// A module, if the program has imported it.
pub fn imported<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    // SAFETY: it returns a borrowed reference to `sys.modules`.
    let modules = unsafe { Bound::from_borrowed_ptr(py, ffi::PyImport_GetModuleDict()) };
    modules.cast::<PyDict>()?.get_item(name)
}

thread_local! {
    /// Whether this thread has switched the garbage collector off.
    static HOLDS_COLLECTOR: Cell<bool> = const { Cell::new(false) };
}

fn hold_collector() {
    // SAFETY: its callers hold the GIL.
    HOLDS_COLLECTOR.set(unsafe { ffi::PyGC_Disable() } != 0);
}

/// Returns whether this thread had held it.
fn release_collector() -> bool {
    // SAFETY: its callers hold the GIL.
    HOLDS_COLLECTOR.take().then(|| unsafe { ffi::PyGC_Enable() }).is_some()
}

/// Holds off the garbage collector, which would run the user's finalizers at a moment of the probe's choosing.
pub fn without_collection<T>(_holds_gil: Python<'_>, work: impl FnOnce() -> T) -> T {
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            release_collector();
        }
    }
    let _release = (!HOLDS_COLLECTOR.get()).then(|| {
        hold_collector();
        Release
    });
    work()
}

/// Lets other threads run during `wait`, with the garbage collector as the program has set it.
pub fn detached(_holds_gil: Python<'_>, wait: impl FnOnce()) {
    let was_held = release_collector();
    // SAFETY: the GIL is held, and is taken again before anything else is done.
    unsafe {
        let thread = ffi::PyEval_SaveThread();
        wait();
        ffi::PyEval_RestoreThread(thread);
    }
    was_held.then(hold_collector);
}

/// Has the main thread call `function` between two bytecodes. Returns whether it will.
pub fn call_at_safe_point(function: extern "C" fn(*mut c_void) -> c_int) -> bool {
    // SAFETY: any thread may call it, with or without the GIL.
    unsafe { ffi::Py_AddPendingCall(Some(function), null_mut()) == 0 }
}

/// Whether objects of its type can refer to others.
pub fn can_refer(object: &Object<'_>) -> bool {
    // SAFETY: the type of a live object is alive.
    unsafe { ffi::PyType_GetFlags(object.get_type_ptr()) & ffi::Py_TPFLAGS_HAVE_GC != 0 }
}

/// Unlike `isinstance`, this calls no `__instancecheck__` and reads no `__class__`.
pub fn is_a(object: &Object<'_>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live type objects.
    unsafe { ffi::PyType_IsSubtype(object.get_type_ptr(), class.as_type_ptr()) != 0 }
}

/// Calls `visit` with everything that `object` refers to. `visit` must not change `object`.
pub fn for_each_referent<'py>(object: &Object<'py>, mut visit: impl FnMut(&Object<'py>)) {
    all_referents(object, |referent| {
        visit(referent);
        true
    });
}

/// The same until `visit` returns false. Returns whether it never did.
pub fn all_referents<'py, V: FnMut(&Object<'py>) -> bool>(object: &Object<'py>, visit: V) -> bool {
    unsafe extern "C" fn call<'py, V>(referent: *mut ffi::PyObject, visitor: *mut c_void) -> c_int
    where
        V: FnMut(&Object<'py>) -> bool,
    {
        // SAFETY: `visitor` is the pair below, and `referent` is null or kept in memory by `object`.
        unsafe {
            let (py, visit) = &mut *visitor.cast::<(Python<'py>, V)>();
            // Early releases of Python 3.12 list the freed objects that `_asyncio` keeps for reuse.
            let live = Borrowed::from_ptr_or_opt(*py, referent).filter(|referent| reference_count(referent) > 0);
            live.is_some_and(|referent| !visit(&referent)).into()
        }
    }
    let mut visitor = (object.py(), visit);
    // SAFETY: this is what `gc.get_referents` does, and the slot has that signature.
    unsafe {
        let is_static_type = object.is_instance_of::<PyType>()
            && ffi::PyType_GetFlags(object.as_ptr().cast()) & ffi::Py_TPFLAGS_HEAPTYPE == 0;
        let slot = ffi::PyType_GetSlot(object.get_type_ptr(), ffi::Py_tp_traverse);
        let traverse = std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(slot);
        let traverse = traverse.filter(|_| can_refer(object) && !is_static_type);
        traverse.is_none_or(|traverse| traverse(object.as_ptr(), call::<V>, (&raw mut visitor).cast()) == 0)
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
    let dict =
        unsafe { Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut())) };
    dict.ok()?.cast_into().ok()
}

/// Calls `visit` with the name and the namespace of each module. It counts no references, since in a copy of the
/// process each count that changes costs a page. `visit` must not change `modules`.
pub fn for_each_module<'py>(modules: &Bound<'py, PyDict>, mut visit: impl FnMut(&Object<'py>, &Bound<'py, PyDict>)) {
    let (py, mut position, mut name, mut module) = (modules.py(), 0, null_mut(), null_mut());
    // SAFETY: the dictionary keeps its entries alive, and a module its namespace, which is a dictionary.
    unsafe {
        while ffi::PyDict_Next(modules.as_ptr(), &mut position, &mut name, &mut module) != 0 {
            let name = Borrowed::from_ptr(py, name);
            if ffi::PyModule_Check(module) == 0 {
                instance_dict(&Borrowed::from_ptr(py, module)).inspect(|namespace| visit(&name, namespace));
            } else if let Some(namespace) = Borrowed::from_ptr_or_opt(py, ffi::PyModule_GetDict(module)) {
                visit(&name, &namespace.cast_unchecked());
            }
        }
    }
}

/// Trying a call would tell too, but wording its error swallows a pending Ctrl-C.
pub fn takes_arguments(function: &Object<'_>) -> bool {
    let Ok(function) = function.cast::<PyCFunction>() else { return true };
    // SAFETY: it is a function written in C, and the GIL is held.
    unsafe { ffi::PyCFunction_GetFlags(function.as_ptr()) & ffi::METH_NOARGS == 0 }
}
