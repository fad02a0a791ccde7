"""The libraries that train models, whatever loads their data. Places are as in `frameworks.contract`."""

from __future__ import annotations

from typing import NamedTuple


class TrainingLibrary(NamedTuple):
    name: str
    mapped_file: str
    """A process that has loaded it has mapped a file with this in its path."""
    trains_in: tuple[str, ...]
    """The places of the forward and backward passes, the optimiser and compiled steps."""
    meets_device_in: tuple[str, ...]
    """The places that copy to or from a device, and so may wait for all the work that it has been given."""
    compilers: tuple[str, ...]
    """The functions that make a compiled step, whose calls may show no frame."""


TRAINING_LIBRARIES = (
    TrainingLibrary(
        "torch",
        "/libtorch",
        ("torch.nn.modules", "torch.autograd", "torch.optim", "torch.amp", "torch._dynamo", "torch.nn.utils.clip_grad"),
        ("torch.cuda", "torch.distributed", "torch._tensor_str", "torch._tensor:__format__", "torch._tensor:__array__"),
        ("torch.compile", "torch.jit.script"),
    ),
    TrainingLibrary(
        "JAX",
        "/jaxlib/",
        ("jax._src.api:value_and_grad_f", "jax._src.api:grad_f", "flax", "optax", "equinox", "haiku"),
        ("jax", "jaxlib"),  # Any operation on its arrays may wait for those before it.
        ("jax.jit", "jax.pmap", "flax.nnx.jit", "equinox.filter_jit"),
    ),
    TrainingLibrary(
        "TensorFlow",
        "/libtensorflow_framework",
        ("tensorflow.python.eager.polymorphic_function", "tensorflow.python.eager.backprop", "keras", "tf_keras"),
        ("tensorflow.python.framework.ops",),
        ("tensorflow.function",),
    ),
)
