"""A remeanflow model in PyTorch. It needs only torch and safetensors.

    model = remeanflow.load("model.safetensors").to("cuda")
    noise = torch.randn(4, *model.shape, device="cuda")
    images = model.sample(noise, model.labels("sneaker", 4))

Images are [N, C, H, W]. Data is at t = 0 and noise at t = 1, and the network is
the average velocity u(z, r, t) from t back to r.
"""

from __future__ import annotations

import itertools
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

FORMAT = 1


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file."""
    with safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {}).get("remeanflow", "{}"))
        if header.get("format") != FORMAT:
            raise ValueError(f"{path} is not a remeanflow model of format {FORMAT}")
        names = [name for name in file.keys() if not name.startswith("training/")]  # noqa: SIM118
        return build(header, {name: file.get_tensor(name) for name in names})


def build(header: Mapping[str, Any], weights: Mapping[str, Tensor]) -> Model:
    """Make a model from a file's header and its weights."""
    families: dict[str, type[Model]] = {"mlp": MLP, "edm2": EDM2, "sit": SiT}
    return families[header["family"]](header, weights)


class Model(nn.Module):
    """What the families share. Calling it gives u."""

    # Fused attention is faster, and has no forward-mode derivative.
    fused_attention = True

    def __init__(self, header: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.header, self.sizes = header, header["architecture"]
        self.classes: list[str] = header.get("classes", [])
        self.shape = tuple(header["geometry"][side] for side in ("channels", "height", "width"))
        self.weights = nn.ParameterDict()
        for name, value in weights.items():
            fixed = name == "pos_embed" or "emb_fourier" in name
            self.weights[name.replace(".", "/")] = nn.Parameter(value, requires_grad=not fixed)

    def labels(self, name: str, count: int) -> Tensor:
        """So many labels of one class."""
        return torch.full((count,), self.classes.index(name), device=next(self.parameters()).device)

    @torch.no_grad()
    def sample(self, noise: Tensor, labels: Tensor | None = None, steps: int = 1, guidance: float = 1.0) -> Tensor:
        """Turn unit noise into images in [-1, 1], or into latents. A teacher takes Euler steps in t."""
        limit = max(self.header.get("max_guidance", 1), 1)
        if not 1 <= guidance <= limit:
            raise ValueError(f"this model's guidance must be from 1 to {limit}")
        if labels is None:
            labels = torch.arange(len(noise), device=noise.device) % max(len(self.classes), 1)
        start, ones = self.header["path"]["start"], noise.new_ones(len(noise))
        z: Tensor = start * noise
        for t, r in itertools.pairwise(start * (steps - i) / steps for i in range(steps + 1)):
            z = z - (t - r) * self(z, r * ones, t * ones, labels, guidance * ones)
        return z

    def vae_latents(self, x: Tensor) -> Tensor:
        """What to give the VAE's decoder, for a latent model's samples."""
        scale, bias = (x.new_tensor(self.header["encoding"][key]).view(-1, 1, 1) for key in ("scale", "bias"))
        return (x - bias) / scale

    def has(self, name: str) -> bool:
        return name.replace(".", "/") in self.weights

    def w(self, name: str) -> Tensor:
        weight: Tensor = self.weights[name.replace(".", "/")]
        return weight

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.w(f"{name}.weight"), self.w(f"{name}.bias"))

    def guide(self, name: str, c: Tensor, labels: Tensor, guidance: Tensor | None) -> Tensor:
        if guidance is None or not self.has(name):
            return c
        return c + 10 * (guidance[:, None] - 1) * self.w(name)[labels]

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.fused_attention:
            return F.scaled_dot_product_attention(q, k, v)
        return torch.softmax(q @ k.mT / math.sqrt(q.shape[-1]), -1) @ v


def layer_norm(x: Tensor, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=epsilon)


class MLP(Model):
    """A residual network over flattened images, with channels last."""

    def forward(self, z: Tensor, r: Tensor, t: Tensor, labels: Tensor, guidance: Tensor | None = None) -> Tensor:
        def features(s: Tensor) -> Tensor:
            angles = s[:, None] * torch.arange(1, 9, device=s.device)
            return torch.cat([angles.sin(), angles.cos()], 1)

        c = self.linear("time", features(t))
        if self.has("interval.weight"):
            c = c + F.linear(features(t - r), self.w("interval.weight"))
        if self.classes:
            c = c + self.w("label.weight")[labels]
        c = self.guide("guidance.weight", c, labels, guidance)

        pixels = z.permute(0, 2, 3, 1)
        h = self.linear("input", pixels.flatten(1)) + c
        for i in range(self.sizes["depth"]):
            hidden = F.silu(self.linear(f"blocks.{i}.fc1", layer_norm(h, 1e-5))) * (c + 1)
            h = h + self.linear(f"blocks.{i}.fc2", hidden)
        y = self.linear("output", layer_norm(h, 1e-5)).view(pixels.shape).permute(0, 3, 1, 2)
        return y if self.sizes.get("direct") else (z - y) / t.clamp(0.05, 1).view(-1, 1, 1, 1)


class SiT(Model):
    """The transformer of Ma et al. (2024), whose own clock runs from noise to data."""

    def forward(self, z: Tensor, r: Tensor, t: Tensor, labels: Tensor, guidance: Tensor | None = None) -> Tensor:
        c = self.embed("t_embedder", t) + self.w("y_embedder.embedding_table.weight")[labels]
        if self.has("r_embedder.mlp.0.weight"):
            c = c + self.embed("r_embedder", r)
        c = F.silu(self.guide("guidance.weight", c, labels, guidance))[:, None]

        p, (channels, height, width) = self.sizes["patch"], self.shape
        h = F.conv2d(z, self.w("x_embedder.proj.weight"), self.w("x_embedder.proj.bias"), stride=p)
        h = h.flatten(2).mT + self.w("pos_embed")
        for i in range(self.sizes["depth"]):
            h = self.block(f"blocks.{i}", h, c)
        shift, scale = self.linear("final_layer.adaLN_modulation.1", c).chunk(2, -1)
        h = self.linear("final_layer.linear", layer_norm(h, 1e-6) * (1 + scale) + shift)
        cells = h.view(len(z), height // p, width // p, p, p, -1)[..., :channels]
        return -cells.permute(0, 5, 1, 3, 2, 4).reshape(z.shape)

    def embed(self, name: str, t: Tensor) -> Tensor:
        angles = (1 - t[:, None]) * 10000 ** (torch.arange(128, device=t.device) / -128)
        hidden = F.silu(self.linear(f"{name}.mlp.0", torch.cat([angles.cos(), angles.sin()], 1)))
        return self.linear(f"{name}.mlp.2", hidden)

    def block(self, name: str, h: Tensor, c: Tensor) -> Tensor:
        m = self.linear(f"{name}.adaLN_modulation.1", c).chunk(6, -1)
        qkv = self.linear(f"{name}.attn.qkv", layer_norm(h, 1e-6) * (1 + m[1]) + m[0])
        mixed = self.attend(*qkv.unflatten(2, (3, self.sizes["heads"], -1)).permute(2, 0, 3, 1, 4))
        h = h + m[2] * self.linear(f"{name}.attn.proj", mixed.transpose(1, 2).flatten(2))
        hidden = self.linear(f"{name}.mlp.fc1", layer_norm(h, 1e-6) * (1 + m[4]) + m[3])
        return h + m[5] * self.linear(f"{name}.mlp.fc2", F.gelu(hidden, approximate="tanh"))


def unit(x: Tensor, axis: int) -> Tensor:
    return x / (1e-4 + x.square().mean(axis, keepdim=True).sqrt()).to(x.dtype)


def act(x: Tensor) -> Tensor:
    return F.silu(x) / 0.596


def blend(a: Tensor, b: Tensor, beta: float) -> Tensor:
    return ((1 - beta) * a + beta * b) / math.hypot(1 - beta, beta)


class EDM2(Model):
    """The magnitude-preserving U-Net of Karras et al. (2024), as a flow."""

    frozen = False

    def freeze(self) -> None:
        """Normalise the weights once, for a model that will not be trained."""
        for key, weight in self.weights.items():
            if key.startswith("unet/") and key.endswith("/weight"):
                weight.data = self.effective(weight.data)
        self.frozen = True

    def effective(self, weight: Tensor) -> Tensor:
        if self.frozen:
            return weight
        return (unit(weight.flatten(1), 1) / math.sqrt(weight[0].numel())).view(weight.shape)

    def layer(self, name: str, x: Tensor) -> Tensor:
        weight = self.effective(self.w(f"unet.{name}.weight"))
        return F.linear(x, weight) if x.ndim == 2 else F.conv2d(x, weight, padding=weight.shape[-1] // 2)

    def forward(self, z: Tensor, r: Tensor, t: Tensor, labels: Tensor, guidance: Tensor | None = None) -> Tensor:
        sigma_data, time = self.sizes["sigma_data"], t.view(-1, 1, 1, 1)
        signal = sigma_data * (1 - time)
        nu = (time.square() + signal.square()).sqrt()
        f = self.unet(z / nu, self.condition(r, t, labels, guidance))
        u: Tensor = (time - sigma_data * signal) / nu.square() * z - sigma_data / nu * f
        return u

    def condition(self, r: Tensor, t: Tensor, labels: Tensor, guidance: Tensor | None) -> Tensor:
        def features(s: Tensor) -> Tensor:
            angles = s[:, None] * self.w("unet.emb_fourier.freqs") + self.w("unet.emb_fourier.phases")
            return math.sqrt(2) * angles.cos()

        e = self.layer("emb_noise", features(t if self.sizes["raw_time"] else t.logit(1e-5) / 4))
        if self.has("unet.interval_gain"):
            e = e + self.w("unet.interval_gain") * self.layer("emb_interval", features(t - r))
        if n := len(self.classes):  # the null class is a row of zeros
            hot = labels[:, None] == torch.arange(n, device=labels.device)
            e = blend(e, self.layer("emb_label", math.sqrt(n) * hot.to(e.dtype)), self.sizes["balances"]["label"])
        return act(self.guide("unet.guidance.weight", e, labels, guidance))

    def unet(self, x: Tensor, e: Tensor) -> Tensor:
        levels, blocks, beta = len(self.sizes["widths"]), self.sizes["blocks"], self.sizes["balances"]["skip"]
        skips = [self.layer(f"enc.{x.shape[2]}x{x.shape[3]}_conv", torch.cat([x, torch.ones_like(x[:, :1])], 1))]
        for level in range(levels):
            if level > 0:
                skips.append(self.block("enc", "down", F.avg_pool2d(skips[-1], 2), e))
            for i in range(blocks):
                skips.append(self.block("enc", f"block{i}", skips[-1], e))
        h = self.block("dec", "in1", self.block("dec", "in0", skips[-1], e), e)
        for level in range(levels):
            if level > 0:
                h = self.block("dec", "up", F.interpolate(h, scale_factor=2), e)
            for i in range(blocks + 1):
                sides = ((h, 1 - beta), (skips.pop(), beta))
                size = math.sqrt(sum(side.shape[1] for side, _ in sides)) / math.hypot(1 - beta, beta)
                joined = torch.cat([side * (size * share / math.sqrt(side.shape[1])) for side, share in sides], 1)
                h = self.block("dec", f"block{i}", joined, e)
        return self.w("unet.out_gain") * self.layer("out_conv", h)

    def block(self, half: str, role: str, h: Tensor, e: Tensor) -> Tensor:
        name, balances = f"{half}.{h.shape[2]}x{h.shape[3]}_{role}", self.sizes["balances"]
        skip = self.layer(f"{name}.conv_skip", h) if self.has(f"unet.{name}.conv_skip.weight") else h
        if half == "enc":
            h = skip = unit(skip, 1)
        scale = 1 + self.w(f"unet.{name}.emb_gain") * self.layer(f"{name}.emb_linear", e)
        branch = act(self.layer(f"{name}.conv_res0", act(h)) * scale[:, :, None, None].to(h.dtype))
        h = blend(skip, self.layer(f"{name}.conv_res1", branch), balances["residual"])
        if heads := self.sizes["heads"].get(name):
            qkv = unit(self.layer(f"{name}.attn_qkv", h).flatten(2).unflatten(1, (heads, -1, 3)), 2)
            mixed = self.attend(*qkv.permute(3, 0, 1, 4, 2).contiguous()).mT.reshape(h.shape)
            h = blend(h, self.layer(f"{name}.attn_proj", mixed), balances["attention"])
        return h.clamp(-self.sizes["clip"], self.sizes["clip"])
