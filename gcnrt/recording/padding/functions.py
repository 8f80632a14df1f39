"""torch's functions, by what they do along a padded dimension. A function that is not named here is refused.

A name also stands for its in-place, reflected and operator forms.
"""

from typing import Any

from gcnrt._compat import OPERATOR_MODULE
from gcnrt.recording.nests import numbers_in


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# They may be given a padded length, and then make a tensor that has it.
SHAPING = _names(
    "zeros ones empty full arange new_zeros new_ones new_empty new_full view reshape unflatten expand "
    "broadcast_to getitem"
)
# They reinterpret memory, which keeps rows apart only if the same dimensions precede the padded one.
RESHAPES = _names("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
# They move values, and change none.
REARRANGING = RESHAPES | _names(
    "get getitem t transpose permute movedim contiguous clone detach to long int cuda stack cat concat unbind select "
    "narrow split chunk flip expand expand_as"
)
# They return their argument, unless they draw or change its type.
PASSING = _names("dropout alpha_dropout float double half bfloat16 bool type type_as")
# They keep rows apart whenever the result still has the padded dimension.
ROW_WISE = (
    REARRANGING
    | SHAPING
    | PASSING
    | _names(
        "add sub mul neg abs square addcmul lerp clamp clamp_min clamp_max clip maximum minimum where masked_fill fill "
        "zero copy sign floor ceil round nan_to_num sin cos tanh sigmoid erf eq ne lt le gt ge and or xor invert "
        "logical_and logical_or logical_not isnan isfinite "
        "repeat zeros_like ones_like empty_like full_like "
        "relu relu6 leaky_relu elu selu celu gelu silu mish softplus hardtanh hardswish hardsigmoid logsigmoid "
        "log_sigmoid prelu glu one_hot linear matmul mm bmm mv addmm layer_norm rms_norm "
        "sum mean max min amax amin argmax argmin any all var logsumexp topk "
        "vecdot linalg_vecdot gru_cell lstm_cell"
    )
)
# So do these, but at zero their derivatives could be infinite, which a zero gradient would turn into NaN.
SINGULAR = _names(
    "div truediv true_divide floordiv floor_divide mod remainder reciprocal pow sqrt rsqrt exp expm1 exp2 log log1p "
    "log2 log10 asin acos atan2 prod norm vector_norm linalg_vector_norm normalize"
)
# They keep the shape but mix values along `dim`: its position among the arguments, and its default.
ALONG = {
    "softmax": (1, None),
    "log_softmax": (1, None),
    "cumsum": (1, None),
    "flip": (1, None),
    "sort": (1, -1),
    "normalize": (2, 1),
}
# They follow ids into their first argument.
INDEXING = _names("getitem index_select index_add scatter_add scatter_reduce")
# They take only a type from the tensors after this many.
TYPED_LIKE = {"to": 1, "type_as": 1, "new_zeros": 0, "new_ones": 0, "new_empty": 0, "new_full": 0}
# They tell a padded length in another form than the number itself, or lead out of the audit's sight.
REVEALING = _names("numel stride data_ptr storage_offset nbytes grad_fn cuda_array_interface")
# They give no tensor, and change none.
INSPECTING = REVEALING | _names(
    "get size dim ndimension len is_floating_point is_complex is_contiguous element_size hash result_type get_device"
    " type"
)
_RANDOM = _names("rand randn randint rand_like randn_like randint_like bernoulli normal uniform random")
_ALL = ROW_WISE | SINGULAR


def plain_name(function: Any) -> str:
    """`add` for add, add_, __add__, __iadd__, __radd__ and aten's add.Tensor, and `get` for most properties."""
    name, module = getattr(function, "__name__", "").partition(".")[0], getattr(function, "__module__", None) or ""
    home, _, namespace = module.rpartition(".")
    if home == OPERATOR_MODULE and namespace != "aten":
        return f"{namespace}.{name}"
    if name == "__get__":
        getter = getattr(function.__self__, "fget", function.__self__)
        return own if (own := getattr(getter, "__name__", "").strip("_")) in REVEALING else "get"
    bare = name.strip("_")
    return bare[1:] if name.startswith(("__i", "__r")) and bare not in _ALL and bare[1:] in _ALL else bare


def is_in_place(function: Any, kwargs: dict[str, Any]) -> bool:
    name = getattr(function, "__name__", "").partition(".")[0]
    if name.startswith("__"):
        return name in ("__set__", "__setitem__") or name == f"__i{plain_name(function)}__"
    return name.endswith("_") or (bool(kwargs.get("inplace")) and not _is_idle(name, kwargs))


def draws(name: str, kwargs: dict[str, Any]) -> bool:
    """Whether it draws random numbers. Which ones a value gets depends on the shape of the whole."""
    return name in _RANDOM or ("dropout" in name and not _is_idle(name, kwargs))


def may_be_row_wise(name: str, dimension: int | None, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call keeps rows apart, provided that its result still has them. `dimension` is padded in `args[0]`."""
    if name in ALONG:
        position, default = ALONG[name]
        given = args[position:] if name == "flip" else args[position : position + 1]
        dims = numbers_in(given or kwargs.get("dim", kwargs.get("dims", default)))
        return bool(args and dims) and dimension not in [dim % args[0].dim() for dim in dims]
    if name == "group_norm":
        return dimension == 0
    if name == "embedding":  # These options heed which ids occur.
        return not any(kwargs.get(option) for option in ("max_norm", "scale_grad_by_freq", "sparse"))
    return name in _ALL or name in INSPECTING or name == "index_select"


def _is_idle(name: str, kwargs: dict[str, Any]) -> bool:
    return "dropout" in name and (kwargs.get("p") == 0 or kwargs.get("training") is False)
