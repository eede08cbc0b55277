//! Repoints a loaded library's import slots, and finds what the process has loaded.

use std::ffi::{CStr, CString, c_void};
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use plt_rs::{DynamicLibrary, LoadedLibrary, collect_modules};

use super::memory::page_size;

/// Whether the file is `name`, or a version of it such as `name.12`.
pub fn loaded(name: &str) -> Option<LoadedLibrary<'static>> {
    collect_modules()
        .into_iter()
        .find(|library| library.name().rsplit('/').next().is_some_and(|file| file.starts_with(name)))
}

/// The function that a loaded library gets for `symbol`: a preloaded one, else its own or a dependency's.
pub fn resolve(library: &str, symbol: &CStr) -> Option<*mut c_void> {
    let path = CString::new(loaded(library)?.name()).ok()?;
    // SAFETY: both strings end in NUL. `RTLD_NOLOAD` runs no code, and the handle is kept so that the function stays.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        [libc::RTLD_DEFAULT, handle]
            .into_iter()
            .map(|scope| libc::dlsym(scope, symbol.as_ptr()))
            .find(|found| !found.is_null())
    }
}

/// Makes `library` call `hook` where it called `symbol`, whose address is first put in `original`.
///
/// # Safety
/// `hook` must have the symbol's signature.
pub unsafe fn redirect(library: &str, symbol: &CStr, hook: *const (), original: &AtomicUsize) -> Result<(), String> {
    // SAFETY: the caller's promise.
    unsafe { import_slot(library, symbol, original) }
        .map(|slot| slot.store(hook.expose_provenance(), Ordering::Release))
}

/// The pointer through which `library` calls `symbol`, made writable. The function's address is put in `original`.
///
/// # Safety
/// Only functions with the symbol's signature may be stored in it.
pub unsafe fn import_slot(
    library: &str,
    symbol: &CStr,
    original: &AtomicUsize,
) -> Result<&'static AtomicUsize, String> {
    let unknown = || format!("this build of PyTorch has no {library} that calls its allocator in the known way");
    // Not from the slot: before the first call it holds the resolver, which would overwrite the hook.
    let function = resolve(library, symbol).ok_or_else(unknown)?;
    let tables = loaded(library).and_then(|library| DynamicLibrary::initialize(library).ok()).ok_or_else(unknown)?;
    let slot = tables.base_addr() + slot_offset(&tables, &symbol.to_string_lossy()).ok_or_else(unknown)?;
    original.store(function.expose_provenance(), Ordering::Release);
    // SAFETY: the slot is an aligned pointer in a mapped data page. The page stays writable, since it is shared
    // with the library's variables.
    unsafe {
        let page = page_size();
        if libc::mprotect(with_exposed_provenance_mut(slot / page * page), page, libc::PROT_READ | libc::PROT_WRITE)
            != 0
        {
            return Err(format!("{library} cannot be hooked: {}", std::io::Error::last_os_error()));
        }
        Ok(AtomicUsize::from_ptr(with_exposed_provenance_mut(slot)))
    }
}

/// The table of calls comes first: in PyTorch's libraries the other has hundreds of thousands of entries.
fn slot_offset(tables: &DynamicLibrary, symbol: &str) -> Option<usize> {
    let (symbols, names) = (tables.symbols()?, tables.string_table());
    let entries = [tables.plt_rela(), tables.addend_relocs()].into_iter().flatten().flat_map(|table| table.entries());
    let mut named = entries.filter(|entry| entry.symbol_index() != 0);
    let entry =
        named.find(|entry| symbols.resolve_name(entry.symbol_index() as usize, names).is_some_and(|it| it == symbol));
    Some(entry?.r_offset as usize)
}
