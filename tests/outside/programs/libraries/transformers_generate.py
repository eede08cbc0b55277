"""Generates text with a small language model."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

steps = int(sys.argv[1])
torch.manual_seed(0)
config = LlamaConfig(vocab_size=64, hidden_size=16, intermediate_size=2048, num_hidden_layers=2, num_attention_heads=2)
model = LlamaForCausalLM(config).eval()
prompts = torch.randint(3, 64, (32, 2))
tokens = model.generate(prompts, max_new_tokens=steps, min_new_tokens=steps, do_sample=False, pad_token_id=0)
print(tuple(tokens.shape), tokens.sum().item())
