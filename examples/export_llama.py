"""Saves a Llama model as one graph file, with its decode loop on the device.

    python examples/export_llama.py llama.graph [--compile]
    build/bin/generate llama.graph 1 15 27 4 99 310 42 7

Both print the same tokens. The weights are random, so that nothing is downloaded.
"""

import argparse

import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

import cupola.torch

PROMPT = [1, 15, 27, 4, 99, 310, 42, 7]
NEW_TOKENS = 24


class Generator:
    """Greedy decoding. All its state is in CUDA tensors, which are changed in place."""

    def __init__(self, model: LlamaForCausalLM) -> None:
        self.model = model
        self.cache = StaticCache(model.config, max_cache_len=len(PROMPT) + NEW_TOKENS)
        self.tokens = torch.zeros(NEW_TOKENS, dtype=torch.long, device="cuda")
        self.count = torch.zeros(1, dtype=torch.long, device="cuda")

    def append_token_after(self, ids: torch.Tensor) -> None:
        logits = self.model(ids[None], past_key_values=self.cache, use_cache=True).logits
        self.tokens.index_copy_(0, self.count, logits[:, -1].argmax(-1))
        self.count += 1

    def prefill(self, prompt: torch.Tensor) -> None:
        self.cache.reset()
        self.count.zero_()
        self.append_token_after(prompt)

    def step(self) -> torch.Tensor:
        self.append_token_after(self.tokens[self.count - 1])
        return self.count < NEW_TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--compile", action="store_true", help="decode with torch.compile")
    options = parser.parse_args()

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=4096,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=4,
        initializer_range=0.1,
    )
    generator = Generator(LlamaForCausalLM(config).to("cuda", torch.bfloat16).eval())
    step = torch.compile(generator.step) if options.compile else generator.step
    decode = cupola.torch.Loop(step, finish=lambda: {"tokens": generator.tokens})
    prompt = torch.tensor(PROMPT, device="cuda")

    cupola.torch.export_all(
        {"prefill": (generator.prefill, {"prompt": prompt}), "decode": (decode, {})}, options.path
    )
    with torch.no_grad():
        generator.prefill(prompt)
        print(*decode()["tokens"].tolist())


if __name__ == "__main__":
    main()
