"""Lets `dot_product_attention(implementation="cudnn")` be traced without cuDNN.

JAX first asks what cuDNN and the GPU can do. The compiler turns the resulting calls into its own
attention, whatever the GPU, so the answers are those that rule out the least.
"""

from collections.abc import Callable
from typing import Any

from jax._src.cudnn import fused_attention_stablehlo as cudnn

from xla_gpu.registration import is_default_backend

ANSWERS = {
    "check_cudnn_version": 91300,
    "check_compute_capability": True,
    "is_cuda_compute_capability_equal": False,
}


def _answering(question: Callable[..., Any], answer: Any) -> Callable[..., Any]:
    return lambda *given, **named: answer if is_default_backend() else question(*given, **named)


def install() -> None:
    for name, answer in ANSWERS.items():
        setattr(cudnn, name, _answering(getattr(cudnn, name), answer))
