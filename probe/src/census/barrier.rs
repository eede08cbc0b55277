//! Makes every call of a Python function fail before its first line.
//!
//! Older PyTorch shows a saved tensor only by unpacking it, which would run the user's unpack hook or repeat a
//! checkpointed forward pass.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::Object;
use crate::native::objects::imported;

pub struct CallBarrier<'py>(Object<'py>);

#[pyfunction]
#[pyo3(signature = (*_args))]
fn refuse_call(_args: &Bound<'_, PyTuple>) -> PyResult<()> {
    Err(PyRuntimeError::new_err("vramlens runs no Python code during a census"))
}

impl<'py> CallBarrier<'py> {
    /// `None` if a profiler or debugger has the hooks that it needs.
    pub fn raise(py: Python<'py>) -> Option<Self> {
        let sys = imported(py, "sys").ok()??;
        let is_free = |getter| sys.call_method0(getter).is_ok_and(|function| function.is_none());
        let barrier = (is_free("getprofile") && is_free("gettrace")).then(|| Self(sys))?;
        barrier.renew();
        let holds = py.eval(c"None", Some(&pyo3::types::PyDict::new(py)), None).is_err();
        barrier.renew();
        holds.then_some(barrier)
    }

    pub fn renew(&self) {
        let _ =
            wrap_pyfunction!(refuse_call, self.0.py()).and_then(|refuse| self.0.call_method1("setprofile", (refuse,)));
    }
}

impl Drop for CallBarrier<'_> {
    fn drop(&mut self) {
        let _ = self.0.call_method1("setprofile", (self.0.py().None(),));
    }
}
