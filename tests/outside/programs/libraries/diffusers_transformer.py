"""Samples latents from a diffusion transformer."""

import sys

import torch
from diffusers import DDIMScheduler, PixArtAlphaPipeline, PixArtTransformer2DModel

steps = int(sys.argv[1])
torch.manual_seed(0)
transformer = PixArtTransformer2DModel(
    num_attention_heads=1,
    attention_head_dim=24,
    num_layers=1,
    cross_attention_dim=24,
    caption_channels=8,
    sample_size=32,
)
pipeline = PixArtAlphaPipeline(None, None, None, transformer, DDIMScheduler())
pipeline.set_progress_bar_config(disable=True)
latents = pipeline(
    negative_prompt=None,
    prompt_embeds=torch.randn(4, 4, 8),
    prompt_attention_mask=torch.ones(4, 4),
    guidance_scale=1.0,
    num_inference_steps=steps,
    use_resolution_binning=False,
    output_type="latent",
).images
print(f"{latents.std().item():.4f}")
