"""A torch network learns to hit targets with balls, through a kernel of their flight."""

import argparse

import torch

import taichi_like as ti

GRAVITY = 9.8
DRAG = 0.08
FLIGHT_SECONDS = 1.2
STEPS = 90
THROWS = 256

Vectors = ti.types.ndarray(ti.math.vec2, ndim=1)


@ti.kernel
def fly(launch: Vectors, wind: ti.types.ndarray(ti.f32, ndim=1), end: Vectors) -> None:
    dt = FLIGHT_SECONDS / STEPS
    for ball in launch:
        position, velocity = ti.math.vec2(0), launch[ball]
        for _ in range(STEPS):
            # The wind is stronger higher up, and drag grows with the square of the air's speed.
            air = ti.math.vec2(wind[ball] * (1 + 0.2 * position.y), 0) - velocity
            velocity += dt * (DRAG * air.norm(1e-6) * air - ti.math.vec2(0, GRAVITY))
            position += dt * velocity
        end[ball] = position


def train(rounds: int, device: str) -> list[float]:
    """The mean distance from the target in each round, in metres."""
    torch.manual_seed(0)
    flight = ti.ad.torch_function(fly, end="launch")
    thrower = torch.nn.Sequential(
        torch.nn.Linear(3, 64), torch.nn.SiLU(), torch.nn.Linear(64, 2)
    ).to(device)
    optimiser = torch.optim.Adam(thrower.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds)
    misses = []
    for _ in range(rounds):
        task = 2 * torch.rand(THROWS, 3, device=device) - 1
        target, wind = 2 * task[:, :2] + task.new_tensor([5, 2]), 4 * task[:, 2]
        miss = (flight.apply(10 * thrower(task), wind) - target).norm(dim=1).mean()
        optimiser.zero_grad()
        miss.backward()
        optimiser.step()
        schedule.step()
        misses.append(miss.item())
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    on_gpu = torch.cuda.is_available()
    ti.init(arch=ti.cuda if on_gpu else ti.cpu)
    misses = train(rounds, "cuda" if on_gpu else "cpu")
    for done in sorted({*range(0, rounds, 50), rounds - 1}):
        print(f"round {done:4}: the balls miss by {misses[done]:.3f} m")


if __name__ == "__main__":
    main()
