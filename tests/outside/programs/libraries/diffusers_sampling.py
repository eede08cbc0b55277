"""Samples images with two diffusion pipelines."""

import sys

import torch
from diffusers import (
    AutoencoderKL,
    CMStochasticIterativeScheduler,
    ConsistencyModelPipeline,
    DDIMScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
    UNet2DModel,
)

steps = int(sys.argv[1])
torch.manual_seed(0)
small = {"block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 2}
blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",), "sample_size": 40}

unet = UNet2DModel(add_attention=False, **small, **blocks)
consistency = ConsistencyModelPipeline(unet, CMStochasticIterativeScheduler())
consistency.set_progress_bar_config(disable=True)
print(f"{consistency(num_inference_steps=steps, output_type='pt').images.mean().item():.4f}")

unet = UNet2DConditionModel(mid_block_type=None, cross_attention_dim=8, **small, **blocks)
scheduler = DDIMScheduler(steps_offset=1, clip_sample=False)
stable = StableDiffusionPipeline(AutoencoderKL(**small), None, None, unet, scheduler, None, None, None, False)
stable.set_progress_bar_config(disable=True)
prompts = {"prompt_embeds": torch.randn(1, 4, 8), "negative_prompt_embeds": torch.zeros(1, 4, 8)}
print(f"{stable(num_inference_steps=steps, output_type='latent', **prompts).images.std().item():.3f}")
