//! RNNs, GRUs and LSTMs: where their weights lie, and what a pass takes. PyTorch 2.2 has the older of two interfaces.

use std::ffi::c_int;
use std::slice;

use super::tensor::{Tensor, element_bytes};
use super::workspace::estimated;
use crate::settings::MIB;
use crate::stubs::{SUCCESS, Status, give};

const LSTM: c_int = 2;
const GRU: c_int = 3;

#[derive(Clone, Copy, Default)]
struct Network {
    cell: c_int,
    dtype: c_int,
    input: u64,
    hidden: u64,
    /// Less than `hidden` if it is projected.
    output: u64,
    layers: u64,
    directions: u64,
}

impl Network {
    /// The older interface tells the rest only by an input, whose sizes are the batch's and then the width.
    fn taking(self, input: &Tensor) -> Network {
        Network { dtype: input.dtype, input: input.sizes[1], ..self }
    }

    fn gates(self) -> u64 {
        match self.cell {
            LSTM => 4,
            GRU => 3,
            _ => 1,
        }
    }

    /// The rows and columns of the matrices of one direction of a layer.
    fn matrices(self, layer: u64) -> impl Iterator<Item = [u64; 2]> {
        let input = if layer < self.directions { self.input } else { self.output * self.directions };
        let gates =
            [input, self.output].into_iter().flat_map(move |from| (0..self.gates()).map(move |_| [self.hidden, from]));
        gates.chain((self.output < self.hidden).then_some([self.output, self.hidden]))
    }

    /// The elements before a matrix. The biases come after all of them.
    fn before(self, layer: u64, matrix: usize) -> u64 {
        let earlier = (0..layer).flat_map(|layer| self.matrices(layer)).chain(self.matrices(layer).take(matrix));
        earlier.map(|[rows, columns]| rows * columns).sum()
    }

    fn before_bias(self, layer: u64, bias: u64) -> u64 {
        self.before(self.layers * self.directions, 0) + (layer * 2 * self.gates() + bias) * self.hidden
    }

    fn weight_bytes(self) -> u64 {
        self.before_bias(self.layers * self.directions, 0) * element_bytes(self.dtype)
    }

    fn locate_matrix(self, layer: u32, index: u32, weights: u64, tensor: &mut Tensor, address: &mut u64) -> Status {
        let [rows, columns] = self.matrices(layer.into()).nth(index as usize).unwrap_or_default();
        *tensor = Tensor::new(self.dtype, [1, rows, columns]);
        give(address, weights + self.before(layer.into(), index as usize) * element_bytes(self.dtype))
    }

    fn locate_bias(self, layer: u32, index: u32, weights: u64, tensor: &mut Tensor, address: &mut u64) -> Status {
        *tensor = Tensor::new(self.dtype, [1, self.hidden, 1]);
        give(address, weights + self.before_bias(layer.into(), index.into()) * element_bytes(self.dtype))
    }

    /// One layer's hidden states for this many time steps of the whole batch.
    fn states(self, rows: u64) -> u64 {
        rows * self.hidden * self.directions * element_bytes(self.dtype)
    }

    /// A rough fit: on 72 networks on an H100 its median error is 19%, and it can be two thirds too low.
    fn workspace(self, rows: u64) -> u64 {
        let widest = rows * self.input.max(self.hidden * self.directions) * element_bytes(self.dtype);
        estimated(24 * MIB + (self.gates() + 2 * self.layers) * self.states(rows) / 2 + 3 * widest)
    }

    /// What the backward pass needs: each layer's gates and states, and the outputs between layers.
    fn reserve(self, rows: u64) -> u64 {
        let each = match self.cell {
            LSTM => 5,
            GRU => 6,
            _ => 1,
        };
        estimated((each * self.layers + self.layers - 1) * self.states(rows))
    }
}

boxing!(Network: cudnnCreateRNNDescriptor cudnnDestroyRNNDescriptor);
succeeding!(cudnnRNNForward cudnnRNNBackwardData_v8 cudnnRNNBackwardWeights_v8);

#[unsafe(no_mangle)]
extern "C" fn cudnnSetRNNDescriptor_v8(
    network: &mut Network,
    _algorithm: c_int,
    cell: c_int,
    _bias_mode: c_int,
    is_bidirectional: u32,
    _input_mode: c_int,
    dtype: c_int,
    _precision: c_int,
    _math: c_int,
    input: u32,
    hidden: u32,
    output: u32,
    layers: u32,
) -> Status {
    let output = if output == 0 { hidden } else { output };
    let [input, hidden, output, layers, directions] =
        [input, hidden, output, layers, is_bidirectional + 1].map(u64::from);
    give(network, Network { cell, dtype, input, hidden, output, layers, directions })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNWeightSpaceSize(_handle: usize, network: &Network, out: &mut u64) -> Status {
    give(out, network.weight_bytes())
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNWeightParams(
    _handle: usize,
    network: &Network,
    layer: u32,
    _bytes: u64,
    weights: u64,
    index: u32,
    matrix: Option<&mut Tensor>,
    matrix_address: Option<&mut u64>,
    bias: Option<&mut Tensor>,
    bias_address: Option<&mut u64>,
) -> Status {
    matrix.zip(matrix_address).map(|(tensor, address)| network.locate_matrix(layer, index, weights, tensor, address));
    bias.zip(bias_address).map(|(tensor, address)| network.locate_bias(layer, index, weights, tensor, address));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNTempSpaceSizes(
    _handle: usize,
    network: &Network,
    is_training: c_int,
    input: &Tensor,
    workspace: Option<&mut u64>,
    reserve: Option<&mut u64>,
) -> Status {
    let rows = input.sizes[0] * input.sizes[1];
    workspace.map(|out| give(out, network.workspace(rows)));
    reserve.map(|out| give(out, if is_training == 0 { 0 } else { network.reserve(rows) }));
    SUCCESS
}

// The older interface.

succeeding! {
    cudnnSetRNNMatrixMathType cudnnRNNForwardInference cudnnRNNForwardTraining cudnnRNNBackwardData
    cudnnRNNBackwardWeights
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetRNNDescriptor_v6(
    _handle: usize,
    network: &mut Network,
    hidden: u32,
    layers: u32,
    _dropout: usize,
    _input_mode: c_int,
    is_bidirectional: u32,
    cell: c_int,
) -> Status {
    let [hidden, layers, directions] = [hidden, layers, is_bidirectional + 1].map(u64::from);
    give(network, Network { cell, hidden, output: hidden, layers, directions, ..Network::default() })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetRNNProjectionLayers(_handle: usize, network: &mut Network, output: u32) -> Status {
    give(&mut network.output, output.into())
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetRNNParamsSize(_handle: usize, network: &Network, input: &Tensor, out: &mut u64) -> Status {
    give(out, network.taking(input).weight_bytes())
}

macro_rules! locating {
    ($($name:ident: $method:ident;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            _handle: usize,
            network: &Network,
            layer: u32,
            input: &Tensor,
            _all: usize,
            weights: u64,
            index: u32,
            tensor: &mut Tensor,
            address: &mut u64,
        ) -> Status {
            network.taking(input).$method(layer, index, weights, tensor, address)
        }
    )+};
}

locating! {
    cudnnGetRNNLinLayerMatrixParams: locate_matrix;
    cudnnGetRNNLinLayerBiasParams: locate_bias;
}

macro_rules! sizing {
    ($($name:ident: $method:ident;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _handle: usize,
            network: &Network,
            length: c_int,
            steps: *const &Tensor,
            out: &mut u64,
        ) -> Status {
            // SAFETY: the caller gives one for each time step.
            let steps = unsafe { slice::from_raw_parts(steps, length as usize) };
            give(out, network.taking(steps[0]).$method(steps.iter().map(|step| step.sizes[0]).sum()))
        }
    )+};
}

sizing! {
    cudnnGetRNNWorkspaceSize: workspace;
    cudnnGetRNNTrainingReserveSize: reserve;
}
