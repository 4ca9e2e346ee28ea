"""Builds the kernels for real GPUs, in a process of its own: the interpreter cannot compile."""

import os
import subprocess
import sys

import pytest


def build(capability, dtype):
    import triton
    from triton.backends.compiler import GPUTarget

    from holue_kernels import TOP, fused

    constants = {"D": 384, "TOP": TOP, "SLOTS": fused.SLOTS, **fused.BLOCKS}
    types = {"mu_ptr": f"*{dtype}", "prototypes_ptr": f"*{dtype}", "ranked_ptr": "*i32"}
    types |= {"classes_ptr": "*i64"} | dict.fromkeys(constants, "constexpr")
    types |= dict.fromkeys(["batch", "classes", "shares", "share_size"], "i32")
    for kernel in fused.scan, fused.merge:
        names = kernel.arg_names
        signature = {n: types.get(n, "*fp32" if n.endswith("_ptr") else "fp32") for n in names}
        fixed = {name: value for name, value in constants.items() if name in names}
        source = triton.compiler.ASTSource(kernel, signature, fixed)
        built = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        assert built.asm["cubin"].startswith(b"\x7fELF")
        assert f".target sm_{capability}" in built.asm["ptx"]
        if kernel is fused.scan:
            assert "mma" in built.asm["ptx"], "the dot product is not on tensor cores"


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile(capability):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    env = {**os.environ, "TRITON_INTERPRET": "0"}
    subprocess.run([sys.executable, __file__, str(capability)], env=env, check=True)


if __name__ == "__main__":
    for dtype in "fp16", "fp32":
        build(int(sys.argv[1]), dtype)
