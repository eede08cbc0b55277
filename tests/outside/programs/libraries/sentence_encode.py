"""Encodes sentences, and searches them."""

import random
import sys

import torch
from sentence_transformers import SentenceTransformer, models, util

steps = int(sys.argv[1])
torch.manual_seed(0)
random.seed(0)
words = [f"word{number}" for number in range(32)]
layers = [models.BoW(words), models.Dense(32, 16384), models.Dense(16384, 8)]
model = SentenceTransformer(modules=layers, device="cpu")
sentences = [" ".join(random.choices(words, k=5)) for _ in range(steps * 24)]
embeddings = model.encode(sentences, batch_size=24, convert_to_tensor=True)
print([hit["corpus_id"] for hit in util.semantic_search(embeddings[:1], embeddings, top_k=3)[0]])
