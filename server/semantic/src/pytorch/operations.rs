//! What is known of PyTorch's functions, methods and layers.

/// What an operation gives. None of them takes a gradient, changes an operand or keeps one.
#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    /// A tensor with a storage of its own.
    Copy,
    /// A tensor that may share its operand's storage.
    View,
    /// A tensor, which is a scalar if no dimension is given.
    Reduction,
    /// The same, but with indices if a dimension is given.
    Extreme,
    /// Several tensors.
    Parts,
    /// A tensor that shares the storage but has no graph.
    Detached,
    /// A tensor that shares neither.
    Constant,
    /// A NumPy array that shares the storage.
    Array,
    /// A number, list or shape.
    Plain,
}

const OPERATIONS: [(Gives, &str); 9] = [
    (
        Gives::Copy,
        "abs add addmm bmm cat ceil clamp clamp_max clamp_min clip clone concat concatenate cos cosh cumprod cumsum \
         diff div dot erf exp expm1 flip floor gather hstack index_select lerp log log10 log1p log2 log_softmax \
         logsumexp masked_fill masked_select matmul maximum minimum mm mul mv nan_to_num neg outer pow quantile \
         reciprocal relu repeat repeat_interleave roll round rsqrt sigmoid sign sin sinh softmax sqrt square stack sub \
         tan tanh tile trace tril triu vstack",
    ),
    (
        Gives::View,
        "bfloat16 contiguous cpu cuda diag diagonal double einsum expand expand_as flatten float half movedim narrow permute \
         ravel reshape reshape_as select squeeze t to transpose type_as unflatten unsqueeze view view_as",
    ),
    (Gives::Reduction, "amax amin mean nanmean nansum norm prod std sum var"),
    (Gives::Extreme, "max median min"),
    (Gives::Parts, "chunk sort split topk unbind"),
    (Gives::Detached, "bool detach int long"),
    (
        Gives::Constant,
        "all any arange argmax argmin argsort empty empty_like eq eye full full_like ge gt isfinite isinf isnan le \
         linspace lt multinomial ne ones ones_like rand rand_like randint randn randn_like tensor zeros zeros_like",
    ),
    (Gives::Array, "numpy"),
    (Gives::Plain, "allclose dim element_size equal is_tensor item numel size tolist"),
];

const FUNCTIONAL: &str = "adaptive_avg_pool2d avg_pool1d avg_pool2d conv1d conv2d conv3d cosine_similarity embedding \
    gelu layer_norm linear log_softmax logsigmoid max_pool1d max_pool2d pairwise_distance scaled_dot_product_attention \
    sigmoid softmax softplus tanh";
/// Those that may give their operand itself.
const FUNCTIONAL_VIEWS: &str = "dropout elu interpolate leaky_relu normalize pad relu silu";

/// Layers that give their input itself in some mode, and those of them that can be told to change it.
const PASSING_LAYERS: &str = "Flatten PixelShuffle Unflatten Upsample";
const IN_PLACE_LAYERS: &str = "Dropout ELU Hardswish Hardtanh LeakyReLU Mish ReLU SELU SiLU";

/// Layers that give one tensor, by how their names start.
const LAYERS: &str = "AdaptiveAvgPool AvgPool BatchNorm Bilinear Conv CosineSimilarity Dropout ELU Embedding Flatten GELU \
    GRUCell GroupNorm Hardswish Hardtanh InstanceNorm LayerNorm Lazy LeakyReLU Linear LogSigmoid LogSoftmax MaxPool Mish \
    PReLU PixelShuffle RMSNorm RNNCell ReLU SELU SiLU Sigmoid Softmax Softplus Tanh Transformer Unflatten Upsample";

/// The classifiers of `torchvision.models` that give one tensor, by how their names start.
const CLASSIFIERS: &str =
    "alexnet convnext densenet efficientnet mobilenet regnet resnet resnext swin vgg vit wide_resnet";

pub fn method(name: &str) -> Option<Gives> {
    OPERATIONS.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(gives, _)| *gives)
}

pub fn function(full_name: &str) -> Option<Gives> {
    match full_name.rsplit_once('.')? {
        ("torch", name) => method(name),
        ("torch.linalg", "norm" | "vector_norm") => Some(Gives::Reduction),
        ("torch.nn.functional", name) if FUNCTIONAL.split(' ').any(|known| known == name) => Some(Gives::Copy),
        ("torch.nn.functional", name) if FUNCTIONAL_VIEWS.split(' ').any(|known| known == name) => Some(Gives::View),
        _ => is_loss_function(full_name).then_some(Gives::Copy),
    }
}

/// By PyTorch's convention for its functions and methods.
pub fn is_in_place(name: &str) -> bool {
    name.ends_with('_') && !name.ends_with("__") && !matches!(name, "requires_grad_" | "share_memory_")
}

/// Where a function has the parameter that makes it write into a tensor that it is given.
pub fn in_place_position(full_name: &str) -> Option<usize> {
    match full_name.strip_prefix("torch.nn.functional.")? {
        "relu" | "silu" => Some(1),
        "elu" | "leaky_relu" => Some(2),
        "dropout" | "embedding" => Some(3),
        "normalize" => Some(4),
        _ => None,
    }
}

pub fn can_work_in_place(layer: &str) -> bool {
    IN_PLACE_LAYERS.split(' ').any(|start| layer.starts_with(start))
}

pub fn may_return_input(layer: &str) -> bool {
    can_work_in_place(layer) || PASSING_LAYERS.split(' ').any(|start| layer.starts_with(start))
}

pub fn is_loss_function(full_name: &str) -> bool {
    let name = full_name.strip_prefix("torch.nn.functional.").unwrap_or_default();
    name.ends_with("_loss") || name.contains("cross_entropy") || name == "kl_div"
}

pub fn is_loss_layer(name: &str) -> bool {
    name.ends_with("Loss") && !name.starts_with("Adaptive")
}

pub fn is_plain_layer(name: &str) -> bool {
    LAYERS.split(' ').any(|start| name.starts_with(start))
}

pub fn is_classifier(name: &str) -> bool {
    CLASSIFIERS.split(' ').any(|start| name.starts_with(start))
}
