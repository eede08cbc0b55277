"""The diagnosis with the real libraries. PyTorch Geometric, L-BFGS and a leaking metric are among `cases/`."""

import pytest
from support.machine import MIB, any_gpu, no_gpu
from support.runs import run, script


def test_wandb_watch_makes_a_spike_in_its_gradient_hook(tmp_path):
    pytest.importorskip("wandb")
    source = """
    import torch, wandb
    model = torch.nn.Sequential(torch.nn.Embedding(32768, 256), torch.nn.Linear(256, 10))
    wandb.init()
    wandb.watch(model, log_freq=3)
    for step in range(7):
        loss = model(torch.randint(32768, (256,))).sum()
        model.zero_grad()
        loss.backward()
        wandb.log({"loss": loss.item()})
    wandb.finish()
    """
    folders = dict.fromkeys(["WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], str(tmp_path))
    env = {**no_gpu(), **folders, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    (found,) = run(script(tmp_path, source), env).report["findings"]
    assert (found["kind"], found["rule"], found["line"]) == ("spike", "spike-in-hook", 9)
    assert "(wandb/integration/torch/wandb_torch.py:" in found["message"]
    assert "wandb.watch" in found["fixes"][0]["title"]


def test_a_trainer_is_clean_until_a_leak_is_planted(tmp_path):
    pytest.importorskip("accelerate")
    source = """
    import torch
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
    config = BertConfig(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
    data = [{"input_ids": torch.randint(999, (128,)), "labels": number % 2} for number in range(16 * 12)]
    class Planted(Trainer):
        states = []
        def compute_loss(self, model, inputs, **_):
            outputs = model(**inputs, output_hidden_states=True)
            self.states.append(outputs.hidden_states[-1].detach())
            return outputs.loss
    def train(kind, evaluation):
        arguments = TrainingArguments(
            "out", num_train_epochs=2, per_device_train_batch_size=16, eval_strategy=evaluation, save_strategy="no",
            report_to=[], gradient_accumulation_steps=2,
        )
        kind(BertForSequenceClassification(config), arguments, train_dataset=data, eval_dataset=data).train()
    train(Trainer, "epoch")
    train(Planted, "no")
    """
    (found,) = run(script(tmp_path, source), {**any_gpu(tmp_path), "HF_HUB_OFFLINE": "1"}).report["findings"]
    assert (found["kind"], found["line"], found["holder"]) == ("leak", 10, "Planted.states")
    assert found["bytes_per_iteration"] == MIB


def test_lightning_is_clean_where_metrics_and_outputs_are_reset(tmp_path):
    pytest.importorskip("lightning")
    source = """
    import lightning, torch, torchmetrics
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.outputs = torch.nn.Linear(8, 32), []
            self.by_hand = torchmetrics.CatMetric()
            self.auc = torchmetrics.AUROC(task="multiclass", num_classes=32, validate_args=False)
        def training_step(self, batch):
            scores = self.net(batch)
            self.auc.update(scores.detach(), (batch[:, 0] > 0).long())
            self.log("auc", self.auc, on_step=False, on_epoch=True)
            self.by_hand.update(scores.detach() + 1)
            return scores.sum()
        def on_train_epoch_end(self):
            self.by_hand.reset()
        def validation_step(self, batch):
            self.outputs.append(self.net(batch))
        def on_validation_epoch_end(self):
            self.outputs.clear()
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())
    loader = torch.utils.data.DataLoader([torch.randn(8192, 8)] * 20, batch_size=None)
    lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False).fit(Module(), loader, loader)
    """
    findings = run(script(tmp_path, source), no_gpu()).report["findings"]
    assert [found for found in findings if found["severity"] != "information"] == []
