"""Noticing that the user's code begins to train, in whichever module and function that happens."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from dltui.probe.safety.frames import is_users, outward, place
from dltui.probe.safety.importing import ImportWatcher
from dltui.probe.safety.patching import Patches, transparent

ALLOWED_PASSES = 2
"""A script may try its model before the loop, so only a later backward pass counts as training."""
_TAPES = "tensorflow.python.eager.backprop"
_watches: list[TrainingWatch] = []
"""Only the newest acts, as it knows best how far the code has come."""


def users_place() -> str:
    """The innermost line of the user's that is running."""
    frames = list(outward(sys._getframe(1)))
    return place(next((frame for frame in frames if is_users(frame.f_code.co_filename)), frames[0]))


class TrainingWatch:
    def __init__(
        self, on_training: Callable[[], None], allowed_passes: Callable[[], int] = lambda: ALLOWED_PASSES
    ) -> None:
        """`on_training` is called before any weight is changed by an optimizer, and is expected not to return."""
        self._on_training, self._allowed_passes = on_training, allowed_passes
        self._patches, self._imports = Patches(), ImportWatcher()
        self._passes, self._is_in_a_pass = 0, False
        self._step_hook: Any = None
        _watches.append(self)
        self._imports.when_imported("torch.autograd", self._hook_autograd)
        self._imports.when_imported("torch.optim.optimizer", self._hook_optimizers)
        self._imports.when_imported("jax", self._hook_jax)
        # TensorFlow imports JAX, which may begin this watch while its own top module is still incomplete.
        self._imports.when_imported(_TAPES, self._hook_tensorflow)

    @property
    def _is_on(self) -> bool:
        return bool(_watches) and _watches[-1] is self

    def remove(self) -> None:
        """The user's code may have imported a hook by name, so each one also falls silent."""
        _watches.remove(self)
        self._imports.stop()
        if self._patches.are_outermost:
            self._patches.undo()
        if self._step_hook is not None:
            self._step_hook.remove()

    def _hook_autograd(self) -> None:
        for name in ("backward", "grad"):
            self._patches.wrap(sys.modules["torch.autograd"], name, self._backward_pass)

    def _hook_optimizers(self) -> None:
        self._step_hook = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(self._train)

    def _hook_jax(self) -> None:
        jax = sys.modules["jax"]
        for name in ("grad", "value_and_grad"):
            self._patches.set(jax, name, self._making_gradients(getattr(jax, name)))
        self._patches.set(jax, "vjp", self._as_training(jax.vjp))

    def _hook_tensorflow(self) -> None:
        tape = sys.modules[_TAPES].GradientTape
        self._patches.set(tape, "gradient", self._as_training(tape.gradient))

    def _making_gradients(self, make: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(make)(lambda *args, **kwargs: self._as_training(make(*args, **kwargs)))

    def _as_training(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A compiled step calls its gradient only once, as it is traced, so there the first call counts."""

        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self._train()
            return function(*args, **kwargs)

        return watched

    def _train(self, *_: object) -> None:
        if self._is_on:
            self._on_training()

    @transparent
    def _backward_pass(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Some scripts update their weights by hand. Checkpointing makes passes within a pass."""
        if self._is_in_a_pass or not self._is_on:
            return original(*args, **kwargs)
        self._passes += 1
        if self._passes > self._allowed_passes():
            self._train()
        self._is_in_a_pass = True
        try:
            return original(*args, **kwargs)
        finally:
            self._is_in_a_pass = False
