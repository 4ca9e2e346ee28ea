"""Builds the kernels for real GPUs, in a process of its own: the interpreter cannot compile."""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import pytest


def build(capability, dtype, biased):
    import triton
    from triton.backends.compiler import GPUTarget

    from holue_kernels import TOP, fused

    constants = {
        "D": 384,
        "TOP": TOP,
        "SLOTS": fused.SLOTS,
        **fused.tile_for(int(dtype[2:]) // 8, capability // 10, biased),
    }
    if not biased:
        constants["bias_ptr"] = None
    types = {"mu_ptr": f"*{dtype}", "prototypes_ptr": f"*{dtype}", "ranked_ptr": "*i32"}
    types |= {"classes_ptr": "*i64"} | dict.fromkeys(constants, "constexpr")
    types |= dict.fromkeys(["batch", "classes", "shares", "share_size"], "i32")
    for kernel in fused.scan, fused.merge:
        names = kernel.arg_names
        signature = {n: types.get(n, "*fp32" if n.endswith("_ptr") else "fp32") for n in names}
        fixed = {name: value for name, value in constants.items() if name in names}
        fixed |= {"BLOCK_B": fused.MERGE_ROWS} if kernel is fused.merge else {}
        aligned = {
            (n,): [["tt.divisibility", 16]]
            for n, name in enumerate(names)
            if "_ptr" in name and name not in fixed
        }
        source = triton.compiler.ASTSource(kernel, signature, fixed, aligned)
        built = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        assert built.asm["cubin"].startswith(b"\x7fELF")
        assert f".target sm_{capability}" in built.asm["ptx"]
        if kernel is fused.scan:
            assert ("HGMMA" if capability == 90 else "HMMA") in built.asm["sass"]
        with tempfile.NamedTemporaryFile() as cubin:
            Path(cubin.name).write_bytes(built.asm["cubin"])
            dump = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
            usage = subprocess.check_output(dump, text=True).split("\n")[-2]
        print(capability, dtype, biased, kernel.__name__, usage, "shared:", built.metadata.shared)
        assert "STACK:0 " in usage and "LOCAL:0 " in usage, "registers spill"
        assert built.metadata.shared < 99 * 1024  # what the smaller GPUs of these families have


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile(capability):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    env = {**os.environ, "TRITON_INTERPRET": "0"}
    subprocess.run([sys.executable, __file__, str(capability)], env=env, check=True)


if __name__ == "__main__":
    for dtype, biased in product(["fp16", "fp32"], [False, True]):
        build(int(sys.argv[1]), dtype, biased)
