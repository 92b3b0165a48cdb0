"""Times PyTorch on the networks and batches of a `remeanflow bench --json` report.

It prints both programs' times, and what they add up to for the paper's whole job.
"""

from __future__ import annotations

import argparse
import gc
import json
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import remeanflow
import torch
from torch import Tensor

Work = Callable[[], object]
WORKS = ("teacher evaluation", "meanflow step")


@dataclass(frozen=True)
class Timing:
    seconds: float
    activations: float = math.nan  # bytes; PyTorch counts them only on CUDA


class Kernel(TypedDict):
    name: str
    seconds: float


class Result(TypedDict):
    """One workload of the report. It lists kernels only if that was made with --profile."""

    group: str
    name: str
    precision: str
    tensor_cores: str
    batch: int
    seconds: float
    busy: float
    activations: float
    kernels: list[Kernel]


def arithmetic(r: Result) -> str:
    return r["precision"] + (" on tensor cores" if r["tensor_cores"] == "on" else "")


@dataclass(frozen=True)
class Case:
    """One network at one batch, as the report describes it."""

    metadata: dict[str, str]
    shapes: dict[str, list[int]]
    batch: int
    device: torch.device
    half: bool
    compiled: bool

    def model(self) -> remeanflow.Model:
        with self.device:
            weights = {name: torch.randn(s) / math.sqrt(math.prod(s[1:])) for name, s in self.shapes.items()}
        return remeanflow.build(json.loads(self.metadata["remeanflow"]), weights).to(self.device)

    def rows(self, model: remeanflow.Model) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """z_t, v, r, t and the labels. The first quarter of the rows have r < t."""
        with self.device:
            # cuDNN's kernels for tensor cores are channels-last, and layers keep their input's layout.
            layout = torch.channels_last if self.half and self.device.type == "cuda" else torch.contiguous_format
            z, v = (x.contiguous(memory_format=layout) for x in torch.randn(2, self.batch, *model.shape))
            t = 0.1 + 0.8 * torch.rand(self.batch)
            r = torch.where(torch.arange(self.batch) < self.intervals, t / 2, t)
            return z, v, r, t, torch.zeros(self.batch, dtype=torch.long)

    @property
    def intervals(self) -> int:
        return math.ceil(self.batch / 4)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half)


def teacher(case: Case) -> Work:
    model = case.model()
    if isinstance(model, remeanflow.EDM2):
        model.freeze()
    if case.half:  # so that autocast has no weights to convert
        model.bfloat16()
    z, _, _, t, labels = case.rows(model)
    forward = torch.compile(model, disable=not case.compiled)

    def work() -> None:
        with torch.no_grad(), case.precision():
            forward(z, t, t, labels)

    return work


def stepping(model: remeanflow.Model, errors: Callable[[], Tensor], fused: bool) -> Work:
    """A whole step: the adaptive loss, clipping, Adam and the moving average."""
    weights: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
    average = [p.detach().clone() for p in weights]
    adam = torch.optim.Adam(weights, lr=1e-6, fused=fused or None)

    def work() -> None:
        squared = errors().float().square().flatten(1).mean(1)
        adam.zero_grad(set_to_none=True)
        torch.autograd.backward((squared / (squared.detach() + 0.01).sqrt()).mean())
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        adam.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, weights, 1e-3)

    return work


def authors_step(case: Case) -> Work:
    """The derivative by a second backward pass over all rows, with plain attention."""
    model = case.model()
    model.fused_attention = False
    z, v, r, t, labels = case.rows(model)
    along = (v, torch.zeros_like(r), torch.ones_like(t))

    def errors() -> Tensor:
        with case.precision():
            u, slope = torch.autograd.functional.jvp(lambda *x: model(*x, labels), (z, r, t), along, create_graph=True)
        return torch.sub(u, (v - (t - r).view(-1, 1, 1, 1) * slope).detach())

    return stepping(model, errors, fused=False)


def best_step(case: Case) -> Work:
    """The derivative in forward mode, on only the rows that need it."""
    model, k = case.model(), case.intervals
    z, v, r, t, labels = case.rows(model)
    forward = torch.compile(model, disable=not case.compiled)

    @torch.compile(disable=not case.compiled)
    def derivative(z: Tensor, r: Tensor, t: Tensor, v: Tensor) -> Tensor:
        along = (v, torch.ones_like(t))
        slope: Tensor = torch.func.jvp(lambda z, t: model(z, r, t, labels[:k]), (z, t), along)[1]
        return slope

    def errors() -> Tensor:
        model.fused_attention = False
        with torch.no_grad(), case.precision():
            target = v.clone()
            target[:k] -= (t - r)[:k].view(-1, 1, 1, 1) * derivative(*(x[:k].clone() for x in (z, r, t, v)))
        model.fused_attention = True
        with case.precision():
            return torch.sub(forward(z, r, t, labels), target)

    return stepping(model, errors, fused=True)


def measure(device: torch.device, work: Work) -> Timing:
    """The median time after warming up, and the peak of memory above what stays."""
    cuda = device.type == "cuda"

    def once() -> float:
        start = time.perf_counter()
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter() - start

    once()
    seconds = [once()]
    if cuda:
        torch.cuda.reset_peak_memory_stats()
    while len(seconds) < 2 or (sum(seconds) < 3 and len(seconds) < 50):
        seconds.append(once())
    peak = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() if cuda else math.nan
    return Timing(statistics.median(seconds), peak)


def whole_job(evaluation: float, step: float, synthetic: float, real: float) -> float:
    """Hours for the paper's job, from the seconds for one image and a pair's unguided evaluations."""
    pairs = (2.6e6 * 2 * synthetic + 2.4e6 * real) * evaluation
    return (pairs + 128 * (50_000 * step + 20_000 * (step + 2 * evaluation))) / 3600


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*("---" for _ in cells))


def compare(name: str, ours: dict[str, list[Timing]], cases: list[Case], chosen: tuple[int, int]) -> None:
    """ours has an evaluation and a step, for each of our arithmetics."""

    def cell(timing: Timing) -> str:
        memory = "" if math.isnan(timing.activations) else f", {timing.activations / 2**20:.0f} MiB"
        return f"{1e3 * timing.seconds:.1f} ms{memory}"

    heading(f"{name}, batch {cases[0].batch}", *(f"remeanflow {p}" for p in ours), "PyTorch f32", "PyTorch bf16")
    theirs: list[list[Timing]] = []
    for title, place, prepare in (
        ("Teacher evaluation", 0, teacher),
        ("MeanFlow step, the authors' way", 1, authors_step),
        ("MeanFlow step, PyTorch's best", 1, best_step),
    ):
        theirs.append([])
        for case in cases:
            torch.compiler.reset()
            gc.collect()
            theirs[-1].append(measure(case.device, prepare(case)))
        row(title, *(cell(own[place]) for own in ours.values()), *map(cell, theirs[-1]))

    batch, heun = cases[0].batch, (498, 498) if name.startswith("sit") else (63, 63)
    rates = [(e.seconds / batch, step.seconds / batch) for e, step in ours.values()]
    slow, quick = ([whole_job(*rate, *solver) for rate in rates] for solver in (heun, chosen))
    peers = [
        whole_job(e.seconds / batch, min(a.seconds, b.seconds) / batch, *heun) for e, a, b in zip(*theirs, strict=True)
    ]
    row("Whole job, the paper's solver", *(f"{h:.1f} h" for h in slow + peers))
    row(f"Whole job, {chosen[0]} and {chosen[1]} evaluations", *(f"{h:.1f} h" for h in quick), "", "")
    for precision, s, q in zip(ours, slow, quick, strict=True):
        gains = (f"{h / q:.2f} = solver {s / q:.2f} × kernels {h / s:.2f}" for h in peers)
        row(f"Speed-up of remeanflow {precision}", *("" for _ in ours), *gains)


def product(m: int, k: int, n: int, dtype: torch.dtype, device: torch.device) -> float:
    """The seconds of one linear layer. Many run between waits, which hides the launches."""
    repeats = 10 if device.type == "cpu" else 100
    x, weight = (torch.randn(rows, k, dtype=dtype, device=device) for rows in (m, n))

    def work() -> None:
        for _ in range(repeats):
            torch.nn.functional.linear(x, weight)

    return measure(device, work).seconds / repeats


def compare_products(results: list[Result], device: torch.device) -> None:
    """In f16 our workload also converts its input, so a profile's time for the GEMM alone is fairer."""
    if linear := [r for r in results if r["group"] == "linear"]:
        heading("GEMM", "Arithmetic", "remeanflow", "PyTorch", "Share")
    for r in linear:
        m, k, n = map(int, r["name"].split("×"))
        ours = next((x["seconds"] for x in r.get("kernels", []) if x["name"].startswith("matmul")), r["seconds"])
        theirs = product(m, k, n, torch.float16 if r["precision"] == "f16" else torch.float32, device)
        row(
            r["name"],
            arithmetic(r),
            *(f"{2e-9 * m * k * n / s:,.0f} GFLOP/s" for s in (ours, theirs)),
            f"{theirs / ours:.0%}",
        )


def compare_fastest(ours: Result, case: Case) -> None:
    """Eager comes first, so that there is a figure even if compiling outlasts the caller's patience."""
    heading(f"{ours['group']} {ours['name']}, batch {case.batch}", "Time", "Over remeanflow's")
    row(f"remeanflow {arithmetic(ours)}", f"{1e3 * ours['seconds']:.1f} ms", "")
    prepare = teacher if ours["name"] == WORKS[0] else best_step
    for compiled in sorted({False, case.compiled}):
        gc.collect()
        seconds = measure(case.device, prepare(replace(case, compiled=compiled))).seconds
        row(
            f"PyTorch bf16, {'compiled' if compiled else 'eager'}",
            f"{1e3 * seconds:.1f} ms",
            f"{seconds / ours['seconds']:.2f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the output of remeanflow bench --json")
    parser.add_argument("--device", help="default: the CPU if the report is of a software driver, else the GPU")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--fastest", action="store_true", help="time only PyTorch's fastest way, in bf16 with TF32 on")
    parser.add_argument("--evaluations", type=int, nargs=2, default=(22, 28), metavar=("SYNTHETIC", "REAL"),
                        help="of a pair, as couple prints them for your teacher without guidance")  # fmt: skip
    args = parser.parse_args()
    report = json.loads(args.report.read_text(encoding="utf-8"))
    device = args.device or (
        "cpu" if "software driver" in report["device"] else torch.accelerator.current_accelerator()
    )
    if device is None:
        parser.error(f"the report is of {report['device']}, and this PyTorch sees no GPU")
    device = torch.device(device)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.fastest
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {device}, with TF32 {'on' if args.fastest else 'off'}", flush=True)

    results: list[Result] = report["results"]
    compare_products(results, device)
    if not args.fastest:
        heading(f"Device busy: {report['device']}", "Arithmetic", "At least")
        for r in results:
            if r["name"].startswith(("pairs", "meanflow")):
                row(f"{r['group']}, {r['name']}", arithmetic(r), f"{r['busy']:.0%}")
    for name, network in report["networks"].items():
        own = [r for r in results if r["group"] == name and r["name"] in WORKS]
        case = Case(network["metadata"], network["shapes"], 0, device, half=True, compiled=not args.eager)
        if args.fastest:
            for r in own:
                compare_fastest(r, replace(case, batch=r["batch"]))
            continue
        timings: dict[str, list[Timing]] = {}
        for r in own:  # the report has evaluations before steps
            timings.setdefault(arithmetic(r), []).append(Timing(r["seconds"], r["activations"]))
        if ours := {label: both for label, both in timings.items() if len(both) == len(WORKS)}:
            cases = [replace(case, batch=own[0]["batch"], half=half) for half in (False, True)]
            compare(name, ours, cases, args.evaluations)


if __name__ == "__main__":
    main()
