"""What processes have used."""

from pathlib import Path


def cpu_seconds(pids: list[int]) -> float:
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
