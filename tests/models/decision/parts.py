"""Calls for a decision model, a tiny random flan-T5, and a server on loopback."""

import asyncio
import json
import string
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import numpy as np
from safetensors.numpy import save_file

from judge_core.models.protocol import Call, Question, Request, Task

SUPPORTED = Question("faithful", "Is the output supported by the context?", {"pass": "", "fail": ""})
POLITE = Question("polite", "Is it polite?", {"pass": "", "fail": "It is rude."})
CLARITY = Question("clarity", "How clear is it?", {1: "Muddled", 2: "", 3: "Plain"})
ZERO_TO_TEN = Question("grade", "Grade it.", dict.fromkeys(range(11), ""))
SIZE = Question("size", "How big is the order?", {"Very small": "under 5", "Very large": "", "Other": ""})
CASE = {"context": ["We open at nine.", "We shut at five."], "output": "We open at nine."}


def call(*questions, evidence=CASE, guidance=""):
    task = Task("for chat models", None, lambda reply: reply, 100, questions, guidance)
    return Call(Request(task, "case", "the fenced evidence", evidence), output_cap=100)


def replies(model, *calls):
    """Sends the calls together, then closes the model."""

    async def send():
        try:
            return await asyncio.gather(*map(model.send, calls))
        finally:
            await model.close()

    return asyncio.run(send())


def choices(sample):
    return {name: answer["choice"] for name, answer in json.loads(sample.text).items()}


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_tiny_t5(folder, seed=0):
    """flan-T5's files with random weights. Its tokens are single characters and the few words that it answers with."""
    controls = ["<pad>", "</s>", "<unk>", "<extra_id_0>"]
    words = [f"▁{word}" for word in ("", "yes", "Yes", "no", "No", "Very", "Other", *"123456789")]
    characters = [character for character in string.printable[:94] if character != "<"]
    vocabulary = [[token, 0.0] for token in controls] + [[token, -1.0] for token in words + characters]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": token, **flags} for number, token in enumerate(controls)],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True},
        "model": {"type": "Unigram", "unk_id": 2, "vocab": vocabulary},
    }
    size, width, heads = len(vocabulary) + 3, 16, 2
    shapes = {"shared": (size, width), "lm_head": (size, width)}
    for side, attentions in (("encoder", ["SelfAttention"]), ("decoder", ["SelfAttention", "EncDecAttention"])):
        layer = f"{side}.block.0.layer"
        shapes[f"{side}.final_layer_norm"] = (width,)
        shapes[f"{layer}.0.SelfAttention.relative_attention_bias"] = (32, heads)
        for number, kind in enumerate([*attentions, "DenseReluDense"]):
            shapes[f"{layer}.{number}.layer_norm"] = (width,)
            for name in "qkvo" if kind in attentions else ("wi_0", "wi_1", "wo"):
                shapes[f"{layer}.{number}.{kind}.{name}"] = (width, width)
    random = np.random.default_rng(seed)
    weights = {
        f"{name}.weight": (np.ones(shape) if len(shape) == 1 else random.normal(0, 0.3, shape)).astype(np.float32)
        for name, shape in shapes.items()
    }
    config = {"model_type": "t5", "feed_forward_proj": "gated-gelu", "vocab_size": size, "num_heads": heads}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | {"num_layers": 1, "num_decoder_layers": 1}))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(weights, folder / "model.safetensors")
    return folder
