"""What "agrees with transformers" means. `pytest -rP` shows the errors that were measured."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from support.reference import Case, logits_and_loss, train_in_pytorch
from support.runs import relative_error, run, train

SLOW = "LOCKSTEP_SLOW" in os.environ
TOLERANCE = 1e-4
WEIGHT_CHANGE_TOLERANCE = 1e-3
STEPS = {"max_steps": 20, "learning_rate": 1e-3, "weight_decay": 0.1, "max_grad_norm": 0.01}

Tensors = dict[str, NDArray[Any]]


def assert_within(tolerance: float, what: str, actual: Tensors, expected: Tensors) -> None:
    """Compares each tensor separately, by relative L2 error."""
    assert {name: np.shape(tensor) for name, tensor in actual.items()} == {
        name: np.shape(tensor) for name, tensor in expected.items()
    }
    errors = {name: relative_error(actual[name], expected[name]) for name in expected}
    worst = max(errors, key=errors.__getitem__)
    print(f"error in {what}: {errors[worst]:.1e} ({worst})")
    assert not {name: error for name, error in errors.items() if not error <= tolerance}, what


def assert_close(what: str, actual: Any, expected: Any) -> None:
    """Compares each number separately."""
    error = np.max(np.abs(np.subtract(actual, expected)))
    print(f"error in {what}: {error:.1e}")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, equal_nan=False)


def without_key_biases(tensors: Tensors) -> Tensors:
    """Softmax cancels key biases, so their gradient is rounding noise, which optimizers amplify."""
    kept = {}
    for name, tensor in tensors.items():
        if name.endswith(".c_attn.bias"):
            query, _, value = np.split(tensor, 3)
            kept[name] = np.concatenate([query, value])
        elif name.endswith(".query_key_value.bias"):
            # As the small GPT-NeoX has them: two heads, each with its q, k and v.
            kept[name] = tensor.reshape(2, 3, -1)[:, ::2]
        elif not name.endswith((".key.bias", ".k_lin.bias")):
            kept[name] = tensor
    return kept


def saved_parameters(model: Any) -> dict[str, Any]:
    """By their names in a file. transformers 5.17 renames GPT-NeoX's head while it is loaded."""
    head = "embed_out." if model.config.model_type == "gpt_neox" else "lm_head."
    return {name.replace("lm_head.", head): tensor for name, tensor in model.named_parameters()}


def weights_of(model: Any) -> Tensors:
    return {name: p.detach().numpy().copy() for name, p in saved_parameters(model).items()}


def assert_first_step_agrees(case: Case, folder: Path, **keys: Any) -> None:
    """The logits, the loss and every gradient."""
    run(case.keys | keys | {"output_dir": folder / "probe"}, program="model_probe")
    ours = load_file(folder / "probe" / "probe.safetensors")
    logits, loss = logits_and_loss(case.model, case.batches()[0], case.loss)
    case.model.zero_grad()
    loss.backward()

    assert_within(
        TOLERANCE, "logits", {"all": ours.pop("logits")}, {"all": logits.detach().numpy()}
    )
    assert_close("loss", ours.pop("loss"), loss.item())
    theirs = {
        f"gradient.{name}": p.grad.numpy() for name, p in saved_parameters(case.model).items()
    }
    assert_within(TOLERANCE, "gradients", without_key_biases(ours), without_key_biases(theirs))


def assert_steps_agree(
    case: Case,
    folder: Path,
    ranks: int = 1,
    excepted: tuple[str, ...] = (),
    program: str = "train",
    **keys: Any,
) -> None:
    """The losses of 20 clipped steps with weight decay, and the change of every weight.

    `excepted` holds name suffixes of weights to leave out.
    """
    keys = case.keys | STEPS | keys | {"output_dir": folder / "out"}
    output = train(keys, folder / "out", ranks, program=program)
    start = weights_of(case.model)
    expected = train_in_pytorch(case, keys)

    def change(weights: Tensors) -> Tensors:
        names = [name for name in weights if not name.endswith(excepted)]
        return without_key_biases({name: weights[name] - start[name] for name in names})

    assert min(expected["grad_norm"]) > keys["max_grad_norm"], "clipping should be active"
    assert_close("step losses", output.series("loss"), expected["loss"])
    np.testing.assert_allclose(output.series("grad_norm"), expected["grad_norm"], rtol=1e-3)
    ours, theirs = change(output.weights()), change(weights_of(case.model))
    assert_within(WEIGHT_CHANGE_TOLERANCE, "weight changes", ours, theirs)
