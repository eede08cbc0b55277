"""Trains and evaluates a classifier with the Trainer."""

import sys
import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, PrinterCallback, Trainer, TrainingArguments

steps = int(sys.argv[1])
torch.manual_seed(0)
config = BertConfig(vocab_size=64, hidden_size=8, intermediate_size=1024, num_hidden_layers=1, num_attention_heads=1)
rows = [{"input_ids": ids, "labels": int(ids[0]) % 2} for ids in torch.randint(64, (steps * 8, 24))]
with tempfile.TemporaryDirectory() as folder:
    options = TrainingArguments(folder, num_train_epochs=1, report_to="none", save_strategy="no", disable_tqdm=True)
    trainer = Trainer(BertForSequenceClassification(config), options, train_dataset=rows, eval_dataset=rows)
    trainer.remove_callback(PrinterCallback)
    print(f"{trainer.train().training_loss:.4f} {trainer.evaluate()['eval_loss']:.4f}")
