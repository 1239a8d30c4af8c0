"""The lanes as other CPUs get them. Numba reads its target when it is imported, so each has a process of its own."""

import pytest

from tests.fakes.commands import run_python

COMPARE = """
import pytest

chosen = "test_simd.py or ((corners or random_classrooms) and lanes)"
assert pytest.main(["-q", "-k", chosen, "tests/kernel/test_cpu.py", "tests/kernel/test_simd.py"]) == 0
"""
PRINT_FOR_ARM = """
import llvmlite.binding as llvm
from fastsim.kernel import cpu

kernel = cpu._compiled(cpu.Form(8))
module = llvm.parse_assembly(kernel.inspect_llvm(kernel.signatures[0]))
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
module.triple, module.data_layout = "aarch64-linux-gnu", str(machine.target_data)
print(machine.emit_assembly(module))
"""


@pytest.mark.slow
def test_lanes_agree_without_avx_and_compile_for_neon_with_no_fused_multiplication(tmp_path):
    done = run_python(
        "-c", COMPARE + PRINT_FOR_ARM, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=str(tmp_path)
    )
    if "No available targets" in done.stderr:
        pytest.skip("the rows agree, but this build of llvmlite has no code generator for ARM")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(".2d") > 500 and "fmla" not in done.stdout and "fmadd" not in done.stdout
