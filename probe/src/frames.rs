//! Reads CPython's frames and code objects without the GIL. Everything that depends on its version is here.
//!
//! A thread's frames cannot change while it is in C or waits for the GIL. So they may be read by that thread
//! itself, or by whoever holds the GIL.

use std::ffi::c_int;
use std::ptr::with_exposed_provenance_mut;

use pyo3::ffi;
use pyo3::prelude::*;

unsafe extern "C" {
    /// Only decodes the code's immutable line table.
    #[link_name = "PyCode_Addr2Line"]
    fn address_to_line(code: *mut ffi::PyObject, offset: c_int) -> c_int;
    #[link_name = "PyCode_Type"]
    pub static mut CODE_TYPE: ffi::PyTypeObject;
    #[link_name = "PyCell_Type"]
    static mut CELL_TYPE: ffi::PyTypeObject;
}

const CO_OPTIMIZED: i32 = 1;
/// Python 3.14 keeps a flag in the lowest bit of a frame's references.
const REFERENCE_TAG: usize = 1;

/// Byte offsets into the structures of one CPython version, on 64-bit platforms.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The pointers to follow from the thread state to its innermost frame.
    top_frame: &'static [usize],
    previous: usize,
    code: usize,
    instruction: usize,
    globals: usize,
    locals: usize,
    /// Where a code object's bytecode starts; `None` where frames hold an index into it, not a pointer.
    bytecode: Option<usize>,
    flags: usize,
    first_line: usize,
    filename: usize,
    /// `co_nlocals`, which only versions without `sys.monitoring` need.
    local_count: Option<usize>,
}

const PYTHON_310: Layout = Layout {
    top_frame: &[24],
    previous: 24,
    code: 32,
    instruction: 96,
    globals: 48,
    locals: 352,
    bytecode: None,
    flags: 36,
    first_line: 40,
    filename: 104,
    local_count: Some(28),
};
const PYTHON_311: Layout = Layout {
    top_frame: &[56, 8],
    previous: 48,
    code: 32,
    instruction: 56,
    globals: 8,
    locals: 72,
    bytecode: Some(184),
    flags: 48,
    first_line: 72,
    filename: 112,
    local_count: Some(80),
};
const PYTHON_312: Layout = Layout {
    top_frame: &[56, 0],
    previous: 8,
    code: 0,
    bytecode: Some(192),
    first_line: 68,
    globals: 24,
    local_count: None,
    ..PYTHON_311
};
const PYTHON_313: Layout = Layout { top_frame: &[72], bytecode: Some(200), ..PYTHON_312 };
const PYTHON_314: Layout = Layout { locals: 80, bytecode: Some(208), ..PYTHON_313 };
/// `co_name` follows `co_filename` in all of them.
const NAME_AFTER_FILENAME: usize = 8;
const DICT_VERSION: usize = 24;
/// From 3.11, a frame object only points to the frame.
const FRAME_OF_OBJECT: usize = 24;

/// A frame that stays as it is, with its code alive, for as long as this value is in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawFrame {
    pub address: usize,
    pub code: usize,
    /// In bytes, like `f_lasti`.
    pub offset: i32,
}

#[derive(Debug, PartialEq)]
pub struct CodeFacts {
    pub filename: String,
    pub name: String,
    pub first_line: i32,
    pub is_function: bool,
}

/// # Safety
/// `base + offset` must hold a `T`.
unsafe fn read<T>(base: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { with_exposed_provenance_mut::<T>(base + offset).read() }
}

/// The pointer at `from + offset`, unless either is null.
///
/// # Safety
/// As for `read`.
unsafe fn follow(from: usize, offset: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    (from != 0).then(|| unsafe { read::<usize>(from, offset) }).filter(|&to| to != 0)
}

/// The calling thread's state, or 0 if it has never run Python.
pub fn this_thread() -> usize {
    // SAFETY: it only reads a thread-local.
    unsafe { ffi::PyGILState_GetThisThreadState() }.expose_provenance()
}

impl RawFrame {
    pub fn line_at(&self, offset: i32) -> i32 {
        // SAFETY: the code is alive, and the offset is that of one of its instructions.
        unsafe { address_to_line(with_exposed_provenance_mut(self.code), offset) }
    }

    /// The frames from `frame` outwards, through Python's own API.
    pub fn chain(mut frame: Bound<'_, PyAny>) -> PyResult<Vec<RawFrame>> {
        let mut frames = Vec::new();
        while !frame.is_none() {
            let code = frame.getattr("f_code")?.as_ptr().expose_provenance();
            frames.push(RawFrame {
                address: frame.as_ptr().addr(),
                code,
                offset: frame.getattr("f_lasti")?.extract()?,
            });
            frame = frame.getattr("f_back")?;
        }
        Ok(frames)
    }

    /// Runs no Python code and frees no code object, so the probe's lock may be held.
    pub fn facts_by_api(&self, py: Python<'_>) -> PyResult<CodeFacts> {
        let code = self.code_object(py);
        Ok(CodeFacts {
            filename: code.getattr("co_filename")?.extract()?,
            name: code.getattr("co_name")?.extract()?,
            first_line: code.getattr("co_firstlineno")?.extract()?,
            is_function: code.getattr("co_flags")?.extract::<i32>()? & CO_OPTIMIZED != 0,
        })
    }

    pub fn code_object<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        // SAFETY: the code is alive.
        unsafe { Bound::from_borrowed_ptr(py, with_exposed_provenance_mut(self.code)) }
    }
}

impl Layout {
    /// This interpreter's layout, if it is known and reads the same frames as Python's own API.
    pub fn verified(py: Python<'_>) -> PyResult<Result<Layout, String>> {
        let version = py.version_info();
        let sys = py.import("sys")?;
        let is_plain_build = sys.getattr("abiflags")?.extract::<String>()?.is_empty() && size_of::<usize>() == 8;
        let layout = match (version.major, version.minor, is_plain_build) {
            (3, 10, true) => PYTHON_310,
            (3, 11, true) => PYTHON_311,
            (3, 12, true) => PYTHON_312,
            (3, 13, true) => PYTHON_313,
            (3, 14, true) => PYTHON_314,
            (major, minor, _) => return Ok(Err(format!("this build of Python {major}.{minor} is not supported yet"))),
        };
        // Compared one by one, so that a wrong layout is caught before it is followed far.
        let expected = RawFrame::chain(sys.call_method0("_getframe")?)?;
        // SAFETY: the thread reads its own frames.
        let found = unsafe { layout.frames(this_thread()) };
        let mut agreed = 0;
        for (expected, found) in expected.iter().zip(found.filter(|frame| layout.facts(frame).filename != "<shim>")) {
            // Within a call, the API may name the instruction and the frame one of its cache entries.
            let same_line = expected.line_at(expected.offset) == expected.line_at(found.offset);
            if expected.code != found.code || !same_line || layout.facts(&found) != expected.facts_by_api(py)? {
                break;
            }
            agreed += 1;
        }
        let unexpected = || "this build of Python lays out its frames in an unexpected way".to_owned();
        Ok((agreed == expected.len()).then_some(layout).ok_or_else(unexpected))
    }

    /// A thread's frames, innermost first.
    ///
    /// # Safety
    /// `thread` is 0, the caller's own state, or a live thread's while the caller holds the GIL; and it runs no
    /// Python code until the frames have been used.
    pub unsafe fn frames(self, thread: usize) -> impl Iterator<Item = RawFrame> {
        // SAFETY: the caller's promise.
        let top = self.top_frame.iter().try_fold(thread, |from, &offset| unsafe { follow(from, offset) });
        // SAFETY: the caller's promise.
        unsafe { self.outwards(top) }
    }

    /// The frame of a frame object, then its callers'.
    ///
    /// # Safety
    /// `object` is a frame object, and the GIL stays held until the frames have been used.
    pub unsafe fn frames_from(self, object: &Bound<'_, PyAny>) -> impl Iterator<Item = RawFrame> + use<> {
        let object = object.as_ptr().expose_provenance();
        // SAFETY: the caller's promise.
        unsafe { self.outwards(if self.bytecode.is_some() { follow(object, FRAME_OF_OBJECT) } else { Some(object) }) }
    }

    /// # Safety
    /// `top` is a frame that stays as it is, with its callers, until they have been used.
    unsafe fn outwards(self, top: Option<usize>) -> impl Iterator<Item = RawFrame> {
        // SAFETY: each pointer is read from a live structure at its offset in this version.
        let follow = |from, offset| unsafe { follow(from, offset) };
        std::iter::successors(top, move |&frame| follow(frame, self.previous)).filter_map(move |address| {
            let code = follow(address, self.code)? & !REFERENCE_TAG;
            // SAFETY: `code` is a live object. The interpreter's own entry frames hold `None` there.
            if code == 0 || unsafe { ffi::Py_TYPE(with_exposed_provenance_mut(code)) } != &raw mut CODE_TYPE {
                return None;
            }
            let offset = match self.bytecode {
                Some(bytecode) => follow(address, self.instruction)?.wrapping_sub(code + bytecode) as i32,
                // SAFETY: as for `follow`.
                None => 2 * unsafe { read::<i32>(address, self.instruction) },
            };
            Some(RawFrame { address, code, offset })
        })
    }

    pub fn facts(&self, frame: &RawFrame) -> CodeFacts {
        // SAFETY: the code is alive and immutable. Reading a string by index neither allocates nor counts references.
        unsafe {
            let text = |offset| {
                let string = read::<*mut ffi::PyObject>(frame.code, offset);
                let characters = (0..ffi::PyUnicode_GetLength(string)).map(|at| ffi::PyUnicode_ReadChar(string, at));
                characters.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            };
            CodeFacts {
                filename: text(self.filename),
                name: text(self.filename + NAME_AFTER_FILENAME),
                first_line: read(frame.code, self.first_line),
                is_function: read::<i32>(frame.code, self.flags) & CO_OPTIMIZED != 0,
            }
        }
    }

    /// A number that changes when the frame rebinds a variable, on versions that have no line events.
    pub fn bindings(&self, frame: &RawFrame, is_function: bool) -> u64 {
        let Some(local_count) = self.local_count else { return 0 };
        // SAFETY: the frame is alive, with its globals and `co_nlocals` slots. The slots are not followed.
        unsafe {
            if !is_function {
                return read(read(frame.address, self.globals), DICT_VERSION);
            }
            let slots = (0..read::<i32>(frame.code, local_count) as usize).map(|slot| self.slot(frame, slot));
            slots.fold(0, |hash: u64, slot| (hash.rotate_left(5) ^ slot as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        }
    }

    /// # Safety
    /// The frame must have that many slots.
    unsafe fn slot(&self, frame: &RawFrame, slot: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { read::<usize>(frame.address, self.locals + slot * size_of::<usize>()) & !REFERENCE_TAG }
    }

    pub fn globals<'py>(&self, py: Python<'py>, frame: &RawFrame) -> Bound<'py, PyAny> {
        // SAFETY: a frame of user code has globals, and keeps them alive.
        unsafe { Bound::from_borrowed_ptr(py, read(frame.address, self.globals)) }
    }

    /// The names of a frame's variables, by slot.
    fn names(&self, py: Python<'_>, frame: &RawFrame) -> PyResult<Vec<String>> {
        let code = frame.code_object(py);
        let names_of = |attribute| code.getattr(attribute)?.extract::<Vec<String>>();
        let mut names = names_of("co_varnames")?;
        let shared = [names_of("co_cellvars")?, names_of("co_freevars")?].concat();
        // From 3.11, an argument that is shared with a closure keeps its one slot.
        let has_own_slot = |name: &&String| self.bytecode.is_none() || !names.contains(name);
        names.extend(shared.iter().filter(has_own_slot).cloned().collect::<Vec<_>>());
        Ok(names)
    }

    /// Which variable of a frame object holds `value`, itself or as a cell.
    pub fn variable_name(&self, object: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Option<String> {
        // SAFETY: it is a frame object, and only its own frame is read. Slots are compared, not followed.
        let frame = unsafe { self.frames_from(object) }.next()?;
        let mut names = self.names(object.py(), &frame).ok()?.into_iter().enumerate();
        // SAFETY: a frame has a slot for each of these names.
        names.find(|(slot, _)| unsafe { self.slot(&frame, *slot) } == value.as_ptr().addr()).map(|(_, name)| name)
    }

    /// A running function's variables. Before 3.13, `f_locals` would keep their values alive.
    pub fn locals<'py>(&self, py: Python<'py>, frame: &RawFrame) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let values = self.names(py, frame)?.into_iter().enumerate().filter_map(|(slot, name)| {
            // SAFETY: a frame has a slot for each of these names, which is null or a live object.
            let value =
                unsafe { Bound::from_borrowed_ptr_or_opt(py, with_exposed_provenance_mut(self.slot(frame, slot))) }?;
            Some((
                name,
                if value.get_type_ptr() == &raw mut CELL_TYPE { value.getattr("cell_contents").ok()? } else { value },
            ))
        });
        Ok(values.collect())
    }
}
