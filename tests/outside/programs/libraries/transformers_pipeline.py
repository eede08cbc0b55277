"""Extracts the features of sentences with a pipeline."""

import random
import sys

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast, pipeline

steps = int(sys.argv[1])
torch.manual_seed(0)
random.seed(0)
words = [f"word{number}" for number in range(32)]
splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, words[0]))
splitter.pre_tokenizer = pre_tokenizers.Whitespace()
config = BertConfig(vocab_size=32, hidden_size=8, intermediate_size=4096, num_hidden_layers=1, num_attention_heads=1)
tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter)
extract = pipeline("feature-extraction", BertModel(config).eval(), tokenizer=tokenizer, device="cpu")
features = extract([" ".join(random.choices(words, k=48)) for _ in range(steps)], return_tensors=True)
print(f"{torch.cat(features).abs().mean().item():.4f}")
