"""`jobs.py NAME [measure]` runs one of many ordinary jobs, alike on a real card and on the simulated one."""

import gc
import os
import sys

import torch
import torch.nn.functional as F
from torch import nn

STEPS = 4


def train(model, loss_of, dtype=None, optimizer=torch.optim.AdamW):
    optimizer = optimizer([it for it in model.parameters() if it.requires_grad], lr=1e-5)
    model.train()
    for _ in range(STEPS):
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            loss = loss_of(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def noise(*shape):
    return torch.randn(shape, device="cuda")


def tokens(*shape):
    return torch.randint(10, 1000, shape, device="cuda")


def vision(name, *shape, dtype=None, layout=torch.contiguous_format, tuned=False, **settings):
    import torchvision

    def loss_of(model):
        out = model(noise(*shape).contiguous(memory_format=layout))
        out = out["out"] if isinstance(out, dict) else out
        return F.cross_entropy(out, torch.zeros_like(out[:, 0], dtype=torch.long))

    torch.backends.cudnn.benchmark = tuned
    with torch.device("cuda"):
        model = torchvision.models.get_model(name, **settings)
    train(model.to(memory_format=layout), loss_of, dtype)


def pretrained(head, family, **settings):
    """With random weights."""
    import transformers

    with torch.device("cuda"):
        return getattr(transformers, f"AutoModelFor{head}").from_config(
            transformers.AutoConfig.for_model(family, **settings)
        )


def language(model, *shape, dtype=None):
    train(model, lambda model: model(input_ids=(ids := tokens(*shape)), labels=ids).loss, dtype)


def llama():
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16, "num_key_value_heads": 4}
    return pretrained("CausalLM", "llama", num_hidden_layers=12, **sizes).bfloat16()


def checkpointed():
    model = llama()
    model.gradient_checkpointing_enable()
    language(model, 4, 2048)


def lora():
    import peft

    config = peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
    language(peft.get_peft_model(pretrained("CausalLM", "gpt2"), config), 4, 512)


def generate():
    ids = tokens(32, 512)
    llama().eval().generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=16, max_new_tokens=16)


def whisper():
    model = pretrained("SpeechSeq2Seq", "whisper")
    train(model, lambda model: model(noise(16, 80, 3000), labels=tokens(16, 64)).loss, torch.half)


def wav2vec2():
    model = pretrained("AudioClassification", "wav2vec2", layerdrop=0, apply_spec_augment=False)
    train(model, lambda model: model(noise(8, 80_000), labels=tokens(8) % 2).loss)


def recurrent(kind, dtype=None, **settings):
    with torch.device("cuda"):
        cells = kind(512, 1024, **settings)
        model = nn.ModuleList([nn.Embedding(1000, 512), cells, nn.Linear(1024 << cells.bidirectional, 1000)])

    def loss_of(model):
        ids = tokens(200, 128)
        return F.cross_entropy(model[2](model[1](model[0](ids))[0]).flatten(0, 1), ids.flatten())

    train(model, loss_of, dtype)


def translator():
    model = nn.Transformer(batch_first=True, device="cuda")
    train(model, lambda model: model(noise(32, 128, 512), noise(32, 128, 512)).square().mean())


class UNet(nn.Module):
    def __init__(self, outer, width, depth):
        super().__init__()
        self.enter, self.leave = self.pair(outer, width), self.pair(2 * width, width) if depth else None
        if depth:
            up = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.inner = nn.Sequential(nn.MaxPool2d(2), UNet(width, 2 * width, depth - 1), up)

    @staticmethod
    def pair(inputs, width):
        layers = [(nn.Conv2d(it, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(True)) for it in (inputs, width)]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x):
        x = self.enter(x)
        return self.leave(torch.cat([x, self.inner(x)], 1)) if self.leave else x


def unet(dtype=None):
    train(UNet(3, 64, 4).cuda(), lambda model: model(noise(8, 3, 256, 256)).mean(), dtype)


def autoencoder():
    widths = [(3, 64), (64, 128), (128, 256), (256, 512)]
    down = [it for one, other in widths for it in (nn.Conv2d(one, other, 4, 2, 1), nn.LeakyReLU())]
    up = [it for one, other in widths[::-1] for it in (nn.ConvTranspose2d(other, one, 4, 2, 1), nn.Tanh())]
    train(nn.Sequential(*down, *up).cuda(), lambda model: F.mse_loss(model(x := noise(256, 3, 128, 128)), x))


def detect():
    import torchvision

    with torch.device("cuda"), torch.inference_mode():
        torchvision.models.resnet101().eval()(noise(16, 3, 800, 800))


BF16, IMAGES = torch.bfloat16, (3, 224, 224)
JOBS = {
    "GPT-2": lambda: language(pretrained("CausalLM", "gpt2"), 4, 512),
    "GPT-2, bf16": lambda: language(pretrained("CausalLM", "gpt2"), 4, 1024, dtype=BF16),
    "GPT-2, LoRA": lora,
    "Llama, bf16 weights": lambda: language(llama(), 4, 1024),
    "Llama, checkpointing": checkpointed,
    "Llama, generating": generate,
    "BERT, fp16": lambda: language(pretrained("MaskedLM", "bert"), 16, 256, dtype=torch.half),
    "T5": lambda: language(pretrained("Seq2SeqLM", "t5", decoder_start_token_id=0), 8, 256),
    "nn.Transformer": translator,
    "Whisper, fp16": whisper,
    "wav2vec 2.0": wav2vec2,
    "LSTM": lambda: recurrent(nn.LSTM, num_layers=3, dropout=0.1),
    "GRU, bidirectional, fp16": lambda: recurrent(nn.GRU, torch.half, num_layers=2, bidirectional=True),
    "ViT-B/16, bf16": lambda: vision("vit_b_16", 48, *IMAGES, dtype=BF16),
    "Swin-T": lambda: vision("swin_t", 32, *IMAGES),
    "ResNet-50": lambda: vision("resnet50", 48, *IMAGES),
    "ResNet-50, bf16, channels last": lambda: vision("resnet50", 96, *IMAGES, dtype=BF16, layout=torch.channels_last),
    "ResNet-34, cudnn.benchmark": lambda: vision("resnet34", 96, *IMAGES, tuned=True),
    "ResNet-101, inference": detect,
    "ResNeXt-50, fp16": lambda: vision("resnext50_32x4d", 64, *IMAGES, dtype=torch.half),
    "VGG-16": lambda: vision("vgg16", 32, *IMAGES),
    "EfficientNet-B0": lambda: vision("efficientnet_b0", 48, *IMAGES),
    "ConvNeXt-T, bf16": lambda: vision("convnext_tiny", 48, *IMAGES, dtype=BF16),
    "DeepLabV3": lambda: vision("deeplabv3_resnet50", 4, 3, 384, 384, weights_backbone=None),
    "R3D-18, video": lambda: vision("r3d_18", 16, 3, 16, 112, 112),
    "U-Net": unet,
    "U-Net, fp16": lambda: unet(torch.half),
    "Convolutional autoencoder": autoencoder,
}


def smallest_room(job):
    """To within 1%, by running it again under lower caps."""
    too_small, enough = 0, torch.cuda.max_memory_reserved() + (22 << 20)
    while enough > 1.01 * too_small:
        room = (too_small + enough) // 2
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
        try:
            job()
            enough = room
        except torch.cuda.OutOfMemoryError:
            too_small = room
    return enough


def measure(job):
    """Prints the card's size, the peak, and the smallest card with the context."""
    import pynvml

    pynvml.nvmlInit()
    listed = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    context = next(it.usedGpuMemory for it in listed if it.pid == os.getpid()) - torch.cuda.memory_reserved()
    print(torch.cuda.mem_get_info()[1], torch.cuda.max_memory_allocated(), context + smallest_room(job))


if __name__ == "__main__":
    JOBS[sys.argv[1]]()
    if sys.argv[2:]:
        measure(JOBS[sys.argv[1]])
