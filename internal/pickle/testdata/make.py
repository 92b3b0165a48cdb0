"""Writes the fixtures in this folder. Needs PyTorch and NumPy."""

import argparse
import collections
import pickle

import numpy as np
import torch

model = torch.nn.Linear(3, 2)
model.load_state_dict({"weight": torch.arange(6.0).reshape(2, 3), "bias": torch.tensor([-1.0, 1.0])})
optimiser = torch.optim.AdamW(model.parameters(), lr=0)
model(torch.ones(3)).sum().backward()
optimiser.step()

cycle = {"name": "loop"}
cycle["self"] = cycle
grid = np.arange(6).reshape(2, 3)
contents = {
    "ema": model.state_dict(),
    "opt": optimiser.state_dict(),
    "args": argparse.Namespace(model="SiT-XL/2", seed=-(2**40), lr=1e-4, resume=None, amp=True),
    "loss": torch.nn.MSELoss(),
    "clutter": [{1, 2}, frozenset([3]), collections.deque([4]), b"\xff", 2**80, torch.float16, np.float64(1)],
    "cycle": cycle,
    "permuted": torch.arange(24.0).reshape(2, 3, 4).permute(2, 0, 1)[1::2],
    "expanded": torch.tensor([1.0, 2.0]).expand(3, 2),
    "empty": torch.zeros(0, 3),
    "i32": torch.tensor([-3, 4], dtype=torch.int32),
    "u8": torch.tensor([0, 255], dtype=torch.uint8),
    "mask": torch.tensor([True, False]),
    "rows": grid.astype("<f4"),
    "columns": np.asfortranarray(grid.astype("<f8")),
    "big_endian": grid.astype(">f4"),
    "words": np.array(["a", None]),
}

torch.save(contents, "checkpoint-zip.pt")
torch.save(contents, "checkpoint-legacy.pt", _use_new_zipfile_serialization=False)
for protocol in (2, 5):
    with open(f"checkpoint-protocol{protocol}.pkl", "wb") as file:
        pickle.dump(contents, file, protocol)
