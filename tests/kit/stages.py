"""What the kit runs, in which order, and for what share of its time."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import gpu_speed
from bench.harness import first_gpu_only
from kit.schedule import Outcome, Stage, Status, run_command
from kit.suites import rehearse_google_tests, run_google_tests, run_gpu_tests
from support import null_gpu
from support.programs import BUILD, ROOT

PARITY_FOLDERS = ("models", "optim", "tasks")
COMPILE_SHARES = {"minilm": 40, "gpt2": 40, "qwen": 87}


def files_with_gpu_tests(parity: bool) -> list[Path]:
    """Other files import packages that a node need not have."""
    return [
        file
        for file in sorted((ROOT / "tests").glob("*/test_*.py"))
        if file.parent.name != "kit"
        and (file.parent.name in PARITY_FOLDERS) == parity
        and "mark.gpu" in file.read_text()
    ]


@dataclass(frozen=True)
class Node:
    scratch: Path
    workers: int
    rehearsal: bool

    def stages(self) -> list[Stage]:
        """Shares are roughly seconds out of 8 minutes. torch.compile is last and gets the rest."""

        def timing(side: str, case: str, share: float) -> Stage:
            return Stage(f"benchmark {side} {case}", share, partial(self.time, side, case))

        return [
            Stage("doctor", 20, self.doctor),
            *self.op_tests(),
            Stage("benchmark inputs", 25, self.write_jobs),
            *(timing("lockstep", case, 15) for case in gpu_speed.CASES),
            *(timing("eager", case, 20) for case in COMPILE_SHARES),
            Stage("parity tests", 70, partial(self.python_tests, True)),
            Stage("resume and rank tests", 45, partial(self.python_tests, False)),
            *(timing("compiled", case, share) for case, share in COMPILE_SHARES.items()),
        ]

    def op_tests(self) -> list[Stage]:
        programs = [BUILD / "ops_test", BUILD / "kernels_test"]
        if not self.rehearsal:
            return [Stage(each.name, 20, partial(self.google_tests, each)) for each in programs]
        # The kernels have no CPU version in this build.
        return [
            Stage("ops_test on the CPU", 10, partial(self.google_tests, programs[0])),
            *(
                Stage(f"{each.name} on the null GPU", 15, partial(rehearse_google_tests, each))
                for each in programs
            ),
        ]

    def on_gpu(self) -> dict[str, str]:
        return null_gpu.environment() if self.rehearsal else first_gpu_only()

    def for_tests(self) -> dict[str, str]:
        """These tests compare values, and the null GPU computes none."""
        device = "cpu" if self.rehearsal else "cuda"
        return {"LOCKSTEP_TEST_DEVICE": device, "OMP_NUM_THREADS": "1"}

    def doctor(self, deadline: float) -> Outcome:
        command = run_command(
            [BUILD / "train", "doctor", "--devices=cuda"], deadline, self.on_gpu()
        )
        return Outcome(command.status, details=command.output)

    def google_tests(self, program: Path, deadline: float) -> Outcome:
        return run_google_tests(program, deadline, self.for_tests())

    def python_tests(self, parity: bool, deadline: float) -> Outcome:
        return run_gpu_tests(files_with_gpu_tests(parity), self.workers, deadline, self.for_tests())

    def write_jobs(self, deadline: float) -> Outcome:
        return self.run_benchmark(["write"], deadline, {})

    def time(self, side: str, case: str, deadline: float) -> Outcome:
        return self.run_benchmark([side, case], deadline, self.on_gpu())

    def run_benchmark(self, words: list[str], deadline: float, env: dict[str, str]) -> Outcome:
        command = run_command(gpu_speed.command(self.scratch, *words), deadline, env)
        # Lockstep's log has its plan and its MFU.
        keep = command.status != Status.PASSED or words[0] == "lockstep"
        return Outcome(command.status, details=command.output if keep else "")

    def benchmark_table(self) -> str:
        return gpu_speed.table(self.scratch)
