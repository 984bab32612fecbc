"""The pretrained vision transformer behind semantic features, and where its weights come from.

Oquab and others, "DINOv2: learning robust visual features without supervision", 2023, and Darcet
and others, "Vision transformers need registers", 2024. Tokens pass each layer in parallel
blocks of a fixed size, so the thread count changes no result.
"""

import functools
import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import WeightsError
from imgkmeans.features.networks import OnnxGraph, from_extra
from imgkmeans.forks import compiling
from imgkmeans.io.files import opened
from imgkmeans.runtime import map_blocks

REPOSITORY = "facebook/dinov2-with-registers-small"
REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
FILE = "model.safetensors"
SHA256 = "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7"
FOLDER_VARIABLE = "IMGKMEANS_MODEL_DIR"

PATCH = 14  # pixels along a patch's side
LAYERS = 12
_URL = f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}"
_EXTRA_TOKENS = 5  # the class token and four registers come before the patches
_BLOCKS = 8  # of tokens: more occupy more cores, but each reads all of a layer's weights

_last_failure: tuple[float, str] | None = None  # when loading last failed, and why

_EMBED = """
embed (float[1, 3, H, W] pixels, int64[2] grid) => (float[N, 384] tokens)
<int64[3] flat = {1, 384, -1}, int64[1] batch = {0}> {
    patches = Conv <strides = [14, 14]> (
        pixels, patch_embeddings_projection_weight, patch_embeddings_projection_bias
    )
    positions = Resize <
        mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1, axes = [2, 3]
    > (patch_positions, , , grid)
    placed = Add (patches, positions)
    columns = Reshape (placed, flat)
    rows = Transpose <perm = [0, 2, 1]> (columns)
    sequence = Concat <axis = 1> (placed_class_token, register_tokens, rows)
    tokens = Squeeze (sequence, batch)
}"""

_PROJECT = """
project (float[n, 384] tokens) => (float[3, 6, n, 64] queries_keys_values)
<int64[4] by_head = {-1, 3, 6, 64}> {
    normal = LayerNormalization <epsilon = 1e-6> (tokens, norm1_weight, norm1_bias)
    projected = Gemm <transB = 1> (normal, projection_weight, projection_bias)
    heads = Reshape (projected, by_head)
    queries_keys_values = Transpose <perm = [1, 2, 0, 3]> (heads)
}"""

_UPDATE = """
update (float[n, 384] tokens, float[6, n, 64] queries, float[6, 64, N] keys, float[6, N, 64] values)
=> (float[n, 384] updated)
<float temperature = {8.0}> {
    products = MatMul (queries, keys)
    scores = Div (products, temperature)
    attention = Softmax (scores)
    heads = MatMul (attention, values)
    by_token = Transpose <perm = [1, 0, 2]> (heads)
    joined = Flatten (by_token)
    mixed = Gemm <transB = 1> (joined, attention_output_dense_weight, attention_output_dense_bias)
    first_step = Mul (mixed, layer_scale1_lambda1)
    halfway = Add (tokens, first_step)

    normal = LayerNormalization <epsilon = 1e-6> (halfway, norm2_weight, norm2_bias)
    wide = Gemm <transB = 1> (normal, mlp_fc1_weight, mlp_fc1_bias)
    active = Gelu (wide)
    narrow = Gemm <transB = 1> (active, mlp_fc2_weight, mlp_fc2_bias)
    second_step = Mul (narrow, layer_scale2_lambda1)
    updated = Add (halfway, second_step)
}"""

_NORMALIZE = """
normalize (float[N, 384] tokens) => (float[N, 384] normal) {
    normal = LayerNormalization <epsilon = 1e-6> (tokens, weight, bias)
}"""


class Activations(NamedTuple):
    """What the transformer makes of an image."""

    layers: NDArray[np.float32]  # (layers, rows, columns, 384), normalised as the last one is
    attention: NDArray[np.float32]  # (6, rows, columns): last layer, class token, as logits


class _EncoderLayer(NamedTuple):
    project: OnnxGraph
    update: OnnxGraph

    def __call__(self, tokens: NDArray) -> tuple[NDArray, NDArray]:
        """The tokens after this layer, and the logits of the class token's attention to each."""
        count, block = len(tokens), -(-len(tokens) // _BLOCKS)
        projected = map_blocks(lambda at: self.project(tokens[at]), count, block)
        queries, keys, values = np.concatenate(projected, axis=2)
        keys = np.ascontiguousarray(keys.swapaxes(1, 2))
        updated = map_blocks(
            lambda at: self.update(tokens[at], queries[:, at], keys, values), count, block
        )
        return np.concatenate(updated), np.einsum("hd,hdn->hn", queries[:, 0], keys) / 8


class Transformer:
    """DINOv2-small with registers."""

    def __init__(self, weights: dict[str, NDArray]) -> None:
        embeddings = _part(weights, "embeddings.")
        of_class, of_patches = np.split(embeddings["position_embeddings"], [1], axis=1)
        embeddings["placed_class_token"] = embeddings["cls_token"] + of_class
        embeddings["patch_positions"] = of_patches.reshape(1, 37, 37, -1).transpose(0, 3, 1, 2)
        self._embed = OnnxGraph(_EMBED, embeddings)
        self._layers = [_layer(_part(weights, f"encoder.layer.{at}.")) for at in range(LAYERS)]
        self._normalize = OnnxGraph(_NORMALIZE, _part(weights, "layernorm."))

    def __call__(self, pixels: NDArray[np.float32], kept: tuple[int, ...]) -> Activations:
        """Run on standardised planes ``(3, height, width)``; keep some layers, counted from 1."""
        grid = np.array(pixels.shape[1:], np.int64) // PATCH
        tokens, layers = self._embed(pixels[None], grid), []
        for number, layer in enumerate(self._layers, 1):
            tokens, attention = layer(tokens)
            if number in kept:
                layers.append(self._normalize(tokens[_EXTRA_TOKENS:]))
        return Activations(
            np.reshape(layers, (len(layers), *grid, -1)),
            attention[:, _EXTRA_TOKENS:].reshape(-1, *grid),
        )


def transformer() -> Transformer:
    """The process's one copy, whose weights are downloaded on first use."""
    global _last_failure
    asked = time.monotonic()
    with compiling:  # other threads, and forks, wait until it is loaded
        # The threads that waited for a download share its failure, which may have taken minutes.
        if _last_failure and _last_failure[0] > asked:
            raise WeightsError(_last_failure[1])
        try:
            return _load(os.environ.get(FOLDER_VARIABLE))
        except WeightsError as error:
            _last_failure = time.monotonic(), str(error)
            raise


@functools.lru_cache(1)
def _load(folder: str | None) -> Transformer:
    from_extra("onnxruntime")  # fail before the download if this is missing
    return Transformer(read_weights(_in_folder(folder) if folder else download()))


def read_weights(path: Path) -> dict[str, NDArray]:
    """The tensors in the published file. Any other file is refused."""
    with opened(path) as file:
        digest = hashlib.sha256(file.read()).hexdigest()
    if digest != SHA256:
        raise WeightsError(
            f"{path.resolve()} is damaged or holds another model; "
            f"replace it with {_URL}, or delete it if it was downloaded for you."
        )
    return from_extra("safetensors.numpy").load_file(path)


def _in_folder(folder: str) -> Path:
    if not (path := Path(folder, FILE).expanduser()).is_file():
        raise WeightsError(
            f"{FOLDER_VARIABLE} names {folder}, which holds no {FILE}; save {_URL} there."
        )
    return path


def download() -> Path:
    """The file in Hugging Face's cache. Once it is there, this makes no request."""
    hub = from_extra("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION, token=False))
    except Exception as error:  # of the system, the hub, or whichever HTTP client that uses
        raise WeightsError(
            f"Cannot download the weights of semantic features ({type(error).__name__}); check the "
            f"network and the disk, or save {_URL} in a folder and name that in {FOLDER_VARIABLE}."
        ) from error


def _part(weights: dict[str, NDArray], prefix: str) -> dict[str, NDArray]:
    """The tensors under a prefix, by names that a graph can use."""
    return {
        name.removeprefix(prefix).replace(".", "_"): values
        for name, values in weights.items()
        if name.startswith(prefix)
    }


def _layer(weights: dict[str, NDArray]) -> _EncoderLayer:
    for kind in "weight", "bias":
        weights[f"projection_{kind}"] = np.concatenate(
            [weights[f"attention_attention_{role}_{kind}"] for role in ("query", "key", "value")]
        )
    return _EncoderLayer(OnnxGraph(_PROJECT, weights), OnnxGraph(_UPDATE, weights))
