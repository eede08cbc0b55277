//! cuDNN's graph interface, which PyTorch uses for convolutions. It offers one plan for each.
//!
//! Tensors go into an operation, that into a graph, and so on up to a plan. Each descriptor takes over what its parts know.

use std::ffi::{c_int, c_void};
use std::slice;

use super::tensor::{Tensor, element_bytes};
use super::workspace::estimated;
use crate::stubs::{SUCCESS, Status, give};

const DESCRIPTOR_TYPE: c_int = 15;
const HEURISTIC_RESULTS: c_int = 202;
const CONFIG_ENGINE: c_int = 300;
const PLAN_CONFIG: c_int = 401;
const WORKSPACE_SIZES: [c_int; 2] = [303, 402];
const ENGINE_COUNT: c_int = 802;
const ENGINE_INDEX: c_int = 1301;
const DTYPE: c_int = 901;
const SIZES: c_int = 902;
const STRIDES: c_int = 903;
/// Of the forward pass, the input's gradient and the weight's gradient.
const WEIGHTS: [c_int; 3] = [703, 709, 715];
const INPUTS: [c_int; 3] = [704, 710, 716];
const OUTPUTS: [c_int; 3] = [705, 711, 717];

#[derive(Clone, Default)]
struct Convolution {
    input: Tensor,
    weight: Tensor,
    output: Tensor,
    is_forward: bool,
}

impl Convolution {
    /// Tensor cores want the channels last, so cuDNN makes such a copy of all three tensors, unless they are so already
    /// or it has a kernel that needs none. These are the usual cases among 2,500 convolutions on an H100.
    fn workspace(&self) -> u64 {
        let Convolution { input, weight, output, is_forward } = self;
        let [_, group_channels, window @ ..] = &weight.sizes[..] else { return 0 };
        let is_depthwise = *group_channels == 1 && input.sizes.get(1) != Some(&1);
        let is_product = window.iter().all(|&size| size == 1) && input.sizes.get(2..) == output.sizes.get(2..);
        let is_image = *group_channels < 4 && (*is_forward || window.len() == 2 && element_bytes(input.dtype) == 4);
        let is_direct = is_depthwise || is_product || is_image || input.is_channels_last && output.is_channels_last;
        estimated(if is_direct { 0 } else { input.bytes() + weight.bytes() + output.bytes() })
    }
}

#[derive(Default)]
struct Descriptor {
    tensor: Tensor,
    convolution: Convolution,
}

succeeding!(cudnnBackendFinalize cudnnBackendExecute);

#[unsafe(no_mangle)]
extern "C" fn cudnnBackendCreateDescriptor(_kind: c_int, out: &mut *mut Descriptor) -> Status {
    give(out, Box::into_raw(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnBackendDestroyDescriptor(_made: Option<Box<Descriptor>>) -> Status {
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnBackendSetAttribute(
    Descriptor { tensor, convolution }: &mut Descriptor,
    name: c_int,
    kind: c_int,
    count: usize,
    values: *const c_void,
) -> Status {
    if count == 0 {
        return SUCCESS;
    }
    // SAFETY: an attribute's name says what its values are, and there are `count` of them.
    unsafe {
        match (name, kind) {
            (DTYPE, _) => tensor.dtype = *values.cast(),
            (SIZES, _) => tensor.sizes = slice::from_raw_parts(values.cast(), count).to_vec(),
            (STRIDES, _) => {
                tensor.is_channels_last = slice::from_raw_parts::<u64>(values.cast(), count).get(1) == Some(&1)
            }
            (_, DESCRIPTOR_TYPE) => match *values.cast::<Option<&Descriptor>>() {
                Some(part) if WEIGHTS.contains(&name) => {
                    (convolution.weight, convolution.is_forward) = (part.tensor.clone(), name == WEIGHTS[0])
                }
                Some(part) if INPUTS.contains(&name) => convolution.input = part.tensor.clone(),
                Some(part) if OUTPUTS.contains(&name) => convolution.output = part.tensor.clone(),
                Some(part) if !part.convolution.weight.sizes.is_empty() => *convolution = part.convolution.clone(),
                _ => {}
            },
            _ => {}
        }
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnBackendGetAttribute(
    descriptor: &Descriptor,
    name: c_int,
    _kind: c_int,
    room: usize,
    count: Option<&mut usize>,
    values: *mut c_void,
) -> Status {
    let number = match name {
        ENGINE_INDEX => Some(0),
        ENGINE_COUNT => Some(1),
        _ => WORKSPACE_SIZES.contains(&name).then(|| descriptor.convolution.workspace()),
    };
    let is_descriptor = [HEURISTIC_RESULTS, CONFIG_ENGINE, PLAN_CONFIG].contains(&name);
    count.map(|count| give(count, usize::from(is_descriptor || number.is_some())));
    if room > 0 && !values.is_null() {
        // SAFETY: there is room for one value. Descriptors are made by the caller, to be filled.
        unsafe {
            match number {
                Some(number) => *values.cast() = number,
                None if is_descriptor => {
                    (**values.cast::<*mut Descriptor>()).convolution = descriptor.convolution.clone()
                }
                None => {}
            }
        }
    }
    SUCCESS
}
